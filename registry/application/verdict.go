package application

import (
	"slices"
	"time"

	"github.com/zksidecar/zksidecar/registry"
	"github.com/zksidecar/zksidecar/registry/format"
)

// joinGrace is how long a Dubbo 3 provider may be registered by interface alone before it
// counts as hidden. It writes its two nodes at different times, and loses them so.
const joinGrace = 10 * time.Second

// returnGrace is how long a provider that is registered by interface alone may take to come
// back. A consumer can fail a call at the moment when the last node by application goes, so
// such a provider's restart should not make our nodes come and go.
const returnGrace = 10 * time.Minute

// verdict says what to do about our node.
//
// A default Dubbo 3 consumer calls only the providers that are registered by application, as
// soon as there is one. So our node must exist beside another's, and must not be the cause
// that a provider without one gets no calls.
type verdict int

const (
	remove verdict = iota
	// keep leaves consumers as they are: the node is wanted if any sidecar has one.
	keep
	create
)

// judge decides on our node. It does no I/O.
type judge struct {
	// since holds when each joining provider was first seen without a node by application.
	since map[string]time.Time
	// wouldHide says that the last decision met a provider that our node would hide.
	wouldHide bool
	// mayReturnUntil is returnGrace after the last such provider has left.
	mayReturnUntil time.Time
}

// decide also returns when time alone will change the verdict. The zero time is never.
func (j *judge) decide(own registry.Instance, providers []format.Provider, found Found, now time.Time) (v verdict, expires time.Time) {
	before := j.since
	j.since = map[string]time.Time{}
	v = create
	for _, p := range LeftOut(providers, found) {
		address := p.HostPort()
		if address == own.HostPort() {
			continue
		}
		since, known := before[address]
		if !known {
			since = now
		}
		j.since[address] = since
		if end := since.Add(joinGrace); p.Dubbo3 && now.Before(end) {
			v = min(v, keep)
			if expires.IsZero() || end.Before(expires) {
				expires = end
			}
		} else {
			v = remove
		}
	}
	if j.wouldHide && v != remove {
		j.mayReturnUntil = now.Add(returnGrace)
	}
	j.wouldHide = v == remove
	if v == create && now.Before(j.mayReturnUntil) {
		v, expires = keep, j.mayReturnUntil
	}
	switch {
	case len(Beside(own, found)) > 0:
		return create, time.Time{} // whoever is hidden would be so without us
	case found.Pending:
		return max(v, keep), expires
	default:
		return v, expires
	}
}

// LeftOut lists the providers that take calls, and that neither are registered by application
// nor will be. It takes in every group and version, because a consumer may ask for "*".
func LeftOut(providers []format.Provider, found Found) []format.Provider {
	registered := map[string]bool{}
	for _, in := range found.Both {
		registered[in.HostPort()] = true
	}
	return slices.DeleteFunc(slices.Clone(providers), func(p format.Provider) bool {
		return p.Disabled || p.ByApplication || registered[p.HostPort()]
	})
}

// Beside names the applications that offer an instance's group and version. Sidecars are not among them.
func Beside(in registry.Instance, found Found) (applications []string) {
	for _, other := range slices.Concat(found.Both, found.Only) {
		if other.Group == in.Group && other.Version == in.Version {
			applications = append(applications, other.Application)
		}
	}
	slices.Sort(applications)
	return slices.Compact(applications)
}

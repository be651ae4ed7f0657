package members

import (
	"time"

	"github.com/zksidecar/zksidecar/registry"
)

// RequiresTLS reports whether plain instances get no traffic.
func (f Facts) RequiresTLS() bool {
	return f.TLSPolicy == registry.TLSRequired || f.tlsUse() == registry.TLSAll
}

// tlsUse brings the history up to date with the present instances. Only the policy ends TLSAll.
func (f Facts) tlsUse() registry.TLSUse {
	secure, plain := f.oldestByTLS()
	switch {
	case f.TLSPolicy == registry.TLSOptional:
		return registry.TLSMixed
	case secure != nil && plain == nil:
		return registry.TLSAll
	case f.TLSHistory.Use != "" || plain == nil:
		return f.TLSHistory.Use
	case secure != nil && plain.NewerThan(*secure):
		// No sidecar has recorded which kind came first, so the ages must show it.
		return registry.TLSAll
	default:
		return registry.TLSMixed
	}
}

// oldestByTLS gives the oldest instance with TLS and the oldest plain one. Either may be nil.
//
// A plain instance also counts while it is held or marked. Otherwise, in a move to TLS, a short
// absence of the plain instances would shut them out for good. An instance with TLS that has never
// been registered does not count, because its protocol may be a mistake.
func (f Facts) oldestByTLS() (secure, plain *registry.Instance) {
	add := func(in *registry.Instance) {
		switch {
		case isSecure(in) && (secure == nil || secure.NewerThan(*in)):
			secure = in
		case in.IsPlain() && (plain == nil || plain.NewerThan(*in)):
			plain = in
		}
	}
	for _, nodes := range [][]registry.Instance{f.Nodes, f.held} {
		for i := range nodes {
			add(&nodes[i])
		}
	}
	for _, mark := range f.Marks {
		in := mark.Instance
		if mark.Cause != registry.CauseFailed {
			in.Started = mark.Since // only a failed instance's mark has the time of its registration
		}
		if in.IsPlain() || mark.Cause == registry.CauseFailed {
			add(&in)
		}
	}
	return secure, plain
}

// TLSHistory is the latest history that is known.
func (m *Memory) TLSHistory() registry.TLSHistory { return m.tls }

// LearnTLS takes in a copy of the history.
func (m *Memory) LearnTLS(h registry.TLSHistory) { m.tls = m.tls.Later(h) }

// UpdateTLS follows Update, and adds what that reading shows to the history. It reports whether the
// service has an instance with TLS.
func (m *Memory) UpdateTLS(policy registry.TLSPolicy, now time.Time) (hasTLS bool) {
	f := m.wholeService("", policy)
	m.tls = m.tls.Changed(f.tlsUse(), now)
	secure, _ := f.oldestByTLS()
	return secure != nil
}

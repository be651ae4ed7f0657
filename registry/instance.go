// Package registry knows what a service looks like in ZooKeeper: it holds the
// model of instances, rules and marks, and keeps the host service's own nodes in
// place. Package format spells the nodes and the rules.
package registry

import (
	"errors"
	"net"
	"net/netip"
	"strconv"
	"time"
)

// DefaultWeight is the weight of an instance whose node gives none.
const DefaultWeight = 100

// MaxWeight is the largest weight that Java can read.
const MaxWeight = 1<<31 - 1

// AnyKey stands for every key that an instance's Meta lacks.
const AnyKey = "*"

// The protocols that a sidecar can register. Nodes of others may name any.
const (
	HTTP   = "http"
	HTTPS  = "https"
	H2C    = "h2c"
	GRPC   = "grpc"
	Triple = "tri"
	Dubbo  = "dubbo"
	TCP    = "tcp"
)

// Instance is one address of a service, as one node describes it.
//
// It may be shown or saved whole: its one secret is a Token, which hides itself.
// That is why the node's name is not here: a Dubbo provider keeps its token in it.
// The JSON names are part of the state file's format.
type Instance struct {
	Host     string   `json:"host"` // an IP address without brackets, or a host name
	Port     uint16   `json:"port"`
	Protocol string   `json:"protocol"`
	Weight   int      `json:"weight"`
	Tags     []string `json:"tags,omitempty"`
	Zone     string   `json:"zone,omitempty"`
	Meta     Meta     `json:"meta,omitempty"`
	// Withheld has the keys that Meta lacks only because of their values or their number. It is AnyKey if they are many.
	Withheld []string `json:"withheld,omitempty"`

	// Ensembles names those that have the address. Only a caller that reads several sets it.
	Ensembles []string `json:"-"`

	Application string `json:"application,omitempty"`
	Group       string `json:"group,omitempty"`
	Version     string `json:"version,omitempty"`
	// DubboTag hides the instance from every name that does not select it.
	DubboTag string `json:"dubbo_tag,omitempty"`
	DubboExport

	Started time.Time     `json:"started,omitzero"`
	Warmup  time.Duration `json:"warmup_ns,omitempty"`
	// WarmupStart replaces Started for the warm-up if Started lies in the future,
	// as it does when the writer's clock is ahead. See LimitWarmup.
	WarmupStart time.Time `json:"warmup_start,omitzero"`

	// Sequenced says that the node is a sequential one under the Dubbo root.
	Sequenced bool  `json:"sequenced,omitempty"`
	Sequence  int64 `json:"sequence,omitempty"`

	// Marks is the MarksID of the directory in which the instance's sidecar says why it
	// leaves. It is empty if nobody will.
	Marks string `json:"marks,omitempty"`

	// Exclusive says that it is the service's one primary. Once it has left, it gets no traffic.
	Exclusive bool `json:"exclusive,omitempty"`

	// Container says that its address is a container's, which another may get as soon as it stops.
	Container bool `json:"container,omitempty"`
	// Disabled marks an instance that is registered but must get no traffic.
	Disabled bool `json:"disabled,omitempty"`
}

// HostPort joins the host and the port.
func (in Instance) HostPort() string {
	return net.JoinHostPort(in.Host, strconv.Itoa(int(in.Port)))
}

// CheckAddress refuses what no caller could connect to. An unspecified address
// would do harm: it leads each caller to its own host.
func (in Instance) CheckAddress() error {
	if in.Port == 0 {
		return errors.New("the node has no port")
	}
	if addr, err := netip.ParseAddr(in.Host); err == nil && addr.IsUnspecified() {
		return errors.New("the node gives the unspecified address")
	}
	return nil
}

// LimitWarmup makes the warm-up begin no later than at registered, a time at
// which the node is known to have existed. Started stays, since it orders
// instances and every sidecar must see the same order.
func (in *Instance) LimitWarmup(registered time.Time) {
	if in.Warmup > 0 && in.warmupStart().After(registered) {
		in.WarmupStart = registered
	}
}

func (in Instance) warmupStart() time.Time {
	if in.WarmupStart.IsZero() {
		return in.Started
	}
	return in.WarmupStart
}

// Warming reports whether the instance is still short of its full weight.
func (in Instance) Warming(now time.Time) bool {
	return in.Warmup > 0 && in.Weight > 0 && now.Sub(in.warmupStart()) < in.Warmup
}

// WeightAt is the weight after warm-up is applied: it rises in a straight line
// from 1 at Started to Weight at the end of Warmup.
func (in Instance) WeightAt(now time.Time) int {
	if !in.Warming(now) {
		return in.Weight
	}
	share := float64(now.Sub(in.warmupStart())) / float64(in.Warmup)
	return max(1, int(max(0, share)*float64(in.Weight)))
}

// NewerThan reports whether in's node was made after other's. Sequence numbers
// decide where both have one, because clocks differ between hosts.
func (in Instance) NewerThan(other Instance) bool {
	switch {
	case in.Sequenced && other.Sequenced:
		return in.Sequence > other.Sequence
	case in.Started.Equal(other.Started):
		// One registration written in both formats: the Dubbo node says more.
		return in.Sequenced
	default:
		return in.Started.After(other.Started)
	}
}

// SpeaksHTTP reports whether an HTTP proxy can send requests to the instance.
func (in Instance) SpeaksHTTP() bool {
	switch in.Protocol {
	case HTTP, HTTPS, H2C, GRPC, Triple, "rest":
		return true
	default:
		return false
	}
}

// IsPlain reports whether the balancer would send requests to the instance in clear text. Only
// tunnels reach the other protocols, and those may carry TLS.
func (in Instance) IsPlain() bool {
	return in.Protocol != HTTPS && (in.SpeaksHTTP() || in.Protocol == Dubbo)
}

package registry

import (
	"time"
)

// Param is one parameter of a Dubbo URL.
type Param struct{ Key, Value string }

// Format is a kind of node that a service is registered as.
type Format string

// The formats.
const (
	FormatDubbo   Format = "dubbo"
	FormatCurator Format = "curator"
)

// Service is what a sidecar says of its host service in the registry.
type Service struct {
	Name     string
	Protocol string
	Weight   int
	Warmup   time.Duration
	Tags     []string
	// Meta may hold a token, so it must not be logged or shown.
	Meta    []Param
	Formats []Format
	// Exclusive registers the instance only while no other of the service is registered.
	Exclusive bool

	// Container becomes Instance.Container. The Registrar sets it.
	Container bool
	// Marks becomes Instance.Marks. The Registrar sets it.
	Marks string
	// ByApplication tells other sidecars that this one registers by application whenever
	// that hides no provider. The Registrar sets it.
	ByApplication bool
}

// Registration is what a healthy service wants ZooKeeper to say about it.
type Registration struct {
	Service Service
	// Started is when the service became healthy.
	Started time.Time
}

// String writes the parameter as a flag takes it, but hides a secret's value.
func (m Param) String() string {
	if m.MayBeSecret() {
		return m.Key + "=(hidden)"
	}
	return m.Key + "=" + m.Value
}

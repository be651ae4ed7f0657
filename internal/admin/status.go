package admin

import (
	"net/http"
	"net/netip"
	"time"

	"github.com/zksidecar/zksidecar/discovery"
	"github.com/zksidecar/zksidecar/healthcheck"
	"github.com/zksidecar/zksidecar/session"
)

// Status is all that a sidecar knows of itself.
type Status struct {
	// Headline answers "is this instance getting traffic, and if not, why not?".
	Headline string    `json:"headline"`
	Version  string    `json:"version"`
	Started  time.Time `json:"started"`

	Services  []HostService `json:"services"`
	Session   Session       `json:"session"`
	Listeners Listeners     `json:"listeners"`
	Domains   []string      `json:"domains"`

	Followed   []Followed            `json:"followed"`
	Collisions []discovery.Collision `json:"collisions,omitempty"`
	// RegistryProblem says why the list of services cannot be read.
	RegistryProblem string `json:"registry_problem,omitempty"`
}

// Phase is why a host service is or is not registered.
type Phase string

// The phases of a host service.
const (
	Registered Phase = "registered"
	// Starting: the checks have given no verdict yet.
	Starting  Phase = "starting"
	Unhealthy Phase = "unhealthy"
	// Unconfirmed: ZooKeeper has not taken the node, or cannot be asked about it.
	Unconfirmed   Phase = "unconfirmed"
	Drained       Phase = "drained"
	InMaintenance Phase = "maintenance"
	Stopping      Phase = "stopping"
)

// HostService is a service that the sidecar checks and registers.
type HostService struct {
	Name     string `json:"name"`
	Port     uint16 `json:"port"`
	Protocol string `json:"protocol"`
	Weight   int    `json:"weight"`
	// Address is the advertised one, and AddressSource says how it was chosen.
	Address       netip.AddrPort `json:"address,omitzero"`
	AddressSource string         `json:"address_source,omitempty"`

	Phase Phase `json:"phase"`
	// Summary says in a sentence whether it gets traffic, and if not, why not.
	Summary string               `json:"summary"`
	Checks  []healthcheck.Result `json:"checks"`
	Nodes   []string             `json:"nodes"`
	// Problem is what ZooKeeper refused, or a conflict with another sidecar.
	Problem string `json:"problem,omitempty"`
}

// Session is where the sidecar stands with ZooKeeper.
type Session struct {
	Ensemble string        `json:"ensemble"`
	State    session.State `json:"state"`
	Since    time.Time     `json:"since"`
	Problem  string        `json:"problem,omitempty"`
	// ID, Server and TimeoutMillis are of the latest session.
	ID            string `json:"id,omitempty"`
	Server        string `json:"server,omitempty"`
	TimeoutMillis int64  `json:"timeout_ms"`
	// Sessions and Connections count from the start of the sidecar.
	Sessions    int `json:"sessions"`
	Connections int `json:"connections"`
}

// Listeners holds the bound addresses. One that is off is left out.
type Listeners struct {
	DNS   netip.AddrPort `json:"dns,omitzero"`
	Proxy netip.AddrPort `json:"proxy,omitzero"`
	Admin netip.AddrPort `json:"admin,omitzero"`
}

// Followed is a service whose instances the sidecar keeps track of.
type Followed struct {
	Service
	Changed    time.Time `json:"changed"`
	StaleSince time.Time `json:"stale_since,omitzero"`
	// These count the nodes that are not among the instances, by reason.
	Unreadable int    `json:"unreadable"`
	Unresolved int    `json:"unresolved"`
	Disabled   int    `json:"disabled"`
	Ghosts     int    `json:"ghosts"`
	Problem    string `json:"problem,omitempty"`
}

// NewFollowed describes a snapshot.
func NewFollowed(snap *discovery.Snapshot) Followed {
	return Followed{
		Service: NewService(snap.Plain()), Changed: snap.Changed, StaleSince: snap.StaleSince,
		Unreadable: snap.Unreadable, Unresolved: snap.Unresolved, Disabled: snap.Disabled, Ghosts: snap.Ghosts, Problem: snap.Problem,
	}
}

func (s *Server) status(w http.ResponseWriter, _ *http.Request) error {
	return reply(w, s.opts.Sidecar.Status())
}

package admin

import (
	"fmt"
	"net/http"
	"net/netip"
	"slices"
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
	Upstreams []Upstream    `json:"upstreams"`
	Domains   []string      `json:"domains"`
	// DNSForward lists who answers other names, and DNSToProxy is that flag.
	DNSForward []netip.AddrPort `json:"dns_forward"`
	DNSToProxy []string         `json:"dns_to_proxy"`
	// A root that is off is empty.
	DubboRoot   string `json:"dubbo_root"`
	CuratorRoot string `json:"curator_root"`

	Followed   []Followed            `json:"followed"`
	Collisions []discovery.Collision `json:"collisions,omitempty"`
	// RegistryProblem says why the list of services cannot be read.
	RegistryProblem string `json:"registry_problem,omitempty"`

	// Events is newest first.
	Events []Event `json:"events"`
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
	// Disabled: the node is there, and an operator's rule keeps callers from it.
	Disabled Phase = "disabled"
	Stopping Phase = "stopping"
)

var phases = []Phase{Registered, Starting, Unhealthy, Unconfirmed, Drained, InMaintenance, Disabled, Stopping}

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
	// Deregistered is when the service last left the registry.
	Deregistered time.Time `json:"deregistered,omitzero"`
	// Ruling says how an operator's rule changes the registration, if one does.
	Ruling string `json:"ruling,omitempty"`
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

// Timeout is the session timeout that the server granted.
func (s Session) Timeout() time.Duration { return time.Duration(s.TimeoutMillis) * time.Millisecond }

// Listeners holds the bound addresses. One that is off is left out.
type Listeners struct {
	DNS   netip.AddrPort `json:"dns,omitzero"`
	Proxy netip.AddrPort `json:"proxy,omitzero"`
	Admin netip.AddrPort `json:"admin,omitzero"`
}

// Upstream is a local port that leads to one service.
type Upstream struct {
	Service string         `json:"service"`
	Listen  netip.AddrPort `json:"listen"`
	TCP     bool           `json:"tcp"`
}

// Followed is a service whose instances the sidecar keeps track of.
type Followed struct {
	Service
	// Tagged lists the instances that only their dubbo.tag reaches.
	Tagged []Instance `json:"tagged,omitempty"`
	// Traffic is empty until the balancer has been used for the service.
	Traffic []Traffic `json:"traffic,omitempty"`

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
	f := Followed{
		Service: NewService(snap.Plain()), Changed: snap.Changed, StaleSince: snap.StaleSince,
		Unreadable: snap.Unreadable, Unresolved: snap.Unresolved, Disabled: snap.Disabled, Ghosts: snap.Ghosts, Problem: snap.Problem,
	}
	for _, e := range snap.Endpoints {
		if e.DubboTag != "" {
			f.Tagged = append(f.Tagged, newInstance(e))
		}
	}
	slices.SortFunc(f.Tagged, func(a, b Instance) int { return a.AddrPort().Compare(b.AddrPort()) })
	return f
}

// Skipped counts the nodes that one reason keeps from being instances.
type Skipped struct {
	Nodes  int
	Reason string
	words  string
}

func (s Skipped) String() string {
	if s.Nodes == 1 {
		return "1 node " + s.words
	}
	return fmt.Sprintf("%d nodes %s", s.Nodes, s.words)
}

// Skipped has an entry for every reason.
func (f Followed) Skipped() []Skipped {
	return []Skipped{
		{f.Disabled, "disabled", "disabled"},
		{f.Unreadable, "unreadable", "skipped as unreadable"},
		{f.Unresolved, "unresolved", "with a host name that does not resolve"},
		{f.Ghosts, "ghost", "dropped for taking no connection"},
	}
}

// Labels lists what tells an instance from the others of its service.
func (in Instance) Labels() []string {
	labels := slices.Clone(in.Tags)
	for _, label := range [][2]string{{"host", in.Host}, {"group", in.Group}, {"version", in.Version}, {"dubbo.tag", in.DubboTag}} {
		// The group that every sidecar writes tells instances apart from nothing.
		if label[1] != "" && label != [2]string{"group", "zksidecar"} {
			labels = append(labels, label[0]+"="+label[1])
		}
	}
	return labels
}

// Traffic is what the balancer has sent one instance since it entered the registry.
type Traffic struct {
	Address netip.AddrPort `json:"address"`
	// Requests counts tries and tunnels, and Failures those without a whole answer.
	Requests     uint64    `json:"requests"`
	Failures     uint64    `json:"failures"`
	EjectedUntil time.Time `json:"ejected_until,omitzero"`
}

// Ejected reports whether the balancer is passing the instance over.
func (t Traffic) Ejected() bool { return !t.EjectedUntil.IsZero() }

func (s *Server) status(w http.ResponseWriter, _ *http.Request) error {
	return reply(w, s.opts.Sidecar.Status())
}

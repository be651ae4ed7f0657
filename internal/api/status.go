package api

import (
	"cmp"
	"fmt"
	"net/netip"
	"time"

	"github.com/zksidecar/zksidecar/discovery/catalog"
	"github.com/zksidecar/zksidecar/session"
)

// Status is all that a sidecar knows of itself.
type Status struct {
	// Headline answers "is this instance getting traffic, and if not, why not?".
	Headline string    `json:"headline"`
	Version  string    `json:"version"`
	Started  time.Time `json:"started"`
	PID      int       `json:"pid"`
	// Draining lists the earlier processes that are finishing what they had open at an upgrade.
	Draining []int `json:"draining_pids"`

	// Zone is --zone.
	Zone string `json:"zone,omitempty"`
	// Lane is --lane.
	Lane string `json:"lane,omitempty"`

	Services []HostService `json:"services"`
	// Docker is nil without --docker.
	Docker    *Docker    `json:"docker,omitempty"`
	Session   Session    `json:"session"`
	Listeners Listeners  `json:"listeners"`
	Upstreams []Upstream `json:"upstreams"`
	Domains   []string   `json:"domains"`
	// DNSForward lists who answers other names, and DNSToProxy is that flag.
	DNSForward []netip.AddrPort `json:"dns_forward"`
	// DNSLoops lists those of them that pass queries back to the sidecar, and are not asked.
	DNSLoops   []netip.AddrPort `json:"dns_loops,omitempty"`
	DNSToProxy []string         `json:"dns_to_proxy"`
	// A root that is off is empty.
	DubboRoot   string `json:"dubbo_root"`
	CuratorRoot string `json:"curator_root"`

	// Ensembles has the home first. It is empty if there is no other.
	Ensembles []Ensemble `json:"ensembles,omitempty"`

	Followed   []Followed          `json:"followed"`
	Collisions []catalog.Collision `json:"collisions,omitempty"`
	// Unanswered lists the names of --watch and --upstream that lead to no followed service.
	Unanswered []Unanswered `json:"unanswered,omitempty"`
	// RegistryProblem says why the list of services cannot be read.
	RegistryProblem string `json:"registry_problem,omitempty"`

	// Events is newest first.
	Events []Event `json:"events"`
}

// Docker is the state of --docker.
type Docker struct {
	// Problem is why the engine is unreachable.
	Problem string             `json:"problem,omitempty"`
	Skipped []SkippedContainer `json:"skipped,omitempty"`
}

// SkippedContainer is a running container that has labels for the sidecar, and no host service.
type SkippedContainer struct {
	Name    string `json:"name"`
	Problem string `json:"problem"`
	// Misconfigured says that the problem is in its labels or its network, and not in its state.
	Misconfigured bool `json:"misconfigured"`
}

// Unanswered is a name, and why it leads to no service.
type Unanswered struct {
	Name    string `json:"name"`
	Problem string `json:"problem"`
}

// Session is the state of the connection to ZooKeeper.
type Session struct {
	Ensemble string        `json:"ensemble"`
	State    session.State `json:"state"`
	Since    time.Time     `json:"since"`
	Problem  string        `json:"problem,omitempty"`
	// Mixed says which servers in --zk belong to different ensembles, if any do.
	Mixed string `json:"mixed,omitempty"`
	// ID, Server and TimeoutMillis are of the latest session.
	ID            string `json:"id,omitempty"`
	Server        string `json:"server,omitempty"`
	TimeoutMillis int64  `json:"timeout_ms"`
	// Watches says how the latest connection follows services: "persistent" or "child".
	Watches session.WatchMode `json:"watches,omitempty"`
	// Sessions and Connections count from the start of the sidecar.
	Sessions    int `json:"sessions"`
	Connections int `json:"connections"`
}

// Timeout is the session timeout that the server granted.
func (s Session) Timeout() time.Duration { return time.Duration(s.TimeoutMillis) * time.Millisecond }

// Outage says that ZooKeeper is unreachable, and why.
func (s Session) Outage() string {
	return fmt.Sprintf("ZooKeeper is unreachable (%s)", cmp.Or(s.Problem, "no server has answered yet"))
}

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

// Event is one change of state, as it was logged.
type Event struct {
	Time time.Time `json:"time"`
	// Level is info, warn or error.
	Level   string   `json:"level"`
	Message string   `json:"message"`
	Details []Detail `json:"details"`
}

// Detail is one attribute of an Event.
type Detail struct {
	Key   string `json:"key"`
	Value string `json:"value"`
}

// Reloaded is the outcome of a reload.
type Reloaded struct {
	// Services is how many host services the sidecar now has.
	Services int `json:"services"`
	// NeedRestart names the changed settings that only a new process applies, and Upgradable
	// says that an upgrade can start one.
	NeedRestart []string `json:"need_restart"`
	Upgradable  bool     `json:"upgradable"`
}

// Upgraded describes the process that has taken over, and the one that it replaces.
type Upgraded struct {
	PID        int    `json:"pid"`
	Version    string `json:"version"`
	OldPID     int    `json:"old_pid"`
	OldVersion string `json:"old_version"`
	// Binary is the path from which both were started. Release 264c79b leaves it out.
	Binary string `json:"binary"`
}

// Package handover starts the process that replaces a running sidecar, and carries the
// sockets and the state to it.
//
// The messages come in this order. Until Serving, either side can give up, and the old
// process goes on as before.
//
//	new: Hello
//	old: Offer, and each socket
//	new: Ready      it has bound its ports and knows the followed services
//	old: Commit     it has stopped checking and registering, and holds back commands
//	new: Serving    the old process now stops accepting
//	new: Proven     only after a trial, during which the old process serves again if the new one dies
//	old: Proven     it has closed its sockets
//	new: Settled    the old session's nodes are no longer needed
//
// Two versions of the program exchange these, so a field may be added but never changed.
// Any other change needs a new protocolVersion.
//
// In package sidecar, upgrade.go and retire.go are the old process's side, and takeover.go is the
// new one's. cloudflare/tableflip is not used, because it refuses an upgrade while an earlier
// process is still running.
package handover

import (
	"net/netip"

	"github.com/zksidecar/zksidecar/balancer"
	"github.com/zksidecar/zksidecar/base/listen"
	"github.com/zksidecar/zksidecar/discovery"
	"github.com/zksidecar/zksidecar/internal/docker"
	"github.com/zksidecar/zksidecar/internal/host"
	"github.com/zksidecar/zksidecar/registry"
)

const protocolVersion = 1

// Hello introduces the new process.
type Hello struct {
	Protocol int    `json:"protocol"`
	PID      int    `json:"pid"`
	Version  string `json:"version"`
}

// Offer is what the new process needs to get ready.
type Offer struct {
	// Path is where the next upgrade is to look for the binary.
	Path string `json:"path"`
	// Sockets counts the messages that follow, each with one socket.
	Sockets int `json:"sockets"`
	// FileBlank says that the old process, too, found its --config file empty.
	FileBlank bool `json:"file_blank"`
	// Connected says that the old process has ZooKeeper in reach.
	Connected bool                `json:"connected"`
	Peers     discovery.Knowledge `json:"peers"`
	// Registry names the old process's ensemble and roots. It is empty from a release that ignores Ready.Missing.
	Registry string `json:"registry"`
	// Registered lists the host services that have a node.
	Registered []Registration `json:"registered"`
	// Further has the ensembles beside the home, which the fields above describe.
	Further []Ensemble `json:"further,omitempty"`
}

// Ensemble has the fields of an Offer that concern one ensemble.
type Ensemble struct {
	Registry   string              `json:"registry"`
	Connected  bool                `json:"connected"`
	Peers      discovery.Knowledge `json:"peers"`
	Registered []Registration      `json:"-"`
}

// Ensembles lists all, the home first.
func (o Offer) Ensembles() []Ensemble {
	return append([]Ensemble{{o.Registry, o.Connected, o.Peers, o.Registered}}, o.Further...)
}

// Ready says that the new process could serve.
type Ready struct {
	// Unreachable is why it has no ZooKeeper session, if it has none.
	Unreachable string `json:"unreachable"`
	// Missing holds the instances of the Offer that it does not find in its Registry.
	Missing  Instances `json:"missing"`
	Registry string    `json:"registry"`
}

// Commit is the state that commands, checks and traffic change.
type Commit struct {
	host.State
	// Draining lists the old process, and the earlier ones that have yet to exit.
	Draining []Predecessor `json:"draining"`
	// Trial says that the old process could serve again.
	Trial bool `json:"trial,omitempty"`
	// NeverRead says that none of them has read the registry.
	NeverRead bool `json:"never_read,omitempty"`
	// Containers is what the old process knows from Docker. ContainersReady says that they no
	// longer keep it from being ready.
	Containers      []docker.Container `json:"containers,omitempty"`
	ContainersReady bool               `json:"containers_ready,omitempty"`
	// Balancer is empty from release 264c79b.
	Balancer balancer.Saved `json:"balancer"`
}

// Predecessor is a process that has handed over and is finishing what it had open.
type Predecessor struct {
	PID int `json:"pid"`
	// Socket is a Unix socket that it keeps open until it exits, and on which it serves its leases.
	Socket string `json:"socket"`
}

// Serving says that the new process accepts on every port.
type Serving struct {
	// Admin is where its local API listens, or zero.
	Admin netip.AddrPort `json:"admin"`
	// Trial says that it will send Proven. Until then the old process keeps those Ports open.
	Trial bool          `json:"trial,omitempty"`
	Ports []listen.Port `json:"ports,omitempty"`
}

// Proven ends the trial.
type Proven struct{}

// Settled lists the host services that the new process looks after.
type Settled struct {
	Services []Registration `json:"services"`
}

// Registration is a host service at its advertised address.
type Registration struct {
	Name string           `json:"name"`
	Addr registry.Address `json:"addr"`
}

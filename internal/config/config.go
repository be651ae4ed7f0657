// Package config turns flags, the environment and a YAML file into one validated
// value. Each setting is declared once, in Settings.
package config

import (
	"log/slog"
	"net/netip"
	"net/url"
	"syscall"
	"time"

	"github.com/zksidecar/zksidecar/balancer"
	"github.com/zksidecar/zksidecar/base/localuser"
	"github.com/zksidecar/zksidecar/dnsserver"
	"github.com/zksidecar/zksidecar/healthcheck"
	"github.com/zksidecar/zksidecar/registry"
	"github.com/zksidecar/zksidecar/session"
	"github.com/zksidecar/zksidecar/session/kerberos"
)

// Config is everything that a sidecar is told. A listener's address is the zero
// value if it is off.
type Config struct {
	// File is the path of the YAML file, or empty.
	File string
	// FileBlank says that the file holds nothing, or only comments.
	FileBlank bool

	Session session.Options
	Layout  registry.Layout
	// Ensembles starts with the home, which has the above. The others are there only if the group Ensembles was loaded.
	Ensembles []Ensemble

	Services []Service
	// Docker says that containers add more services. See ContainerService.
	Docker      bool
	StopTimeout time.Duration
	// StopSignal is zero if the command is to get the signal that the sidecar got.
	StopSignal syscall.Signal

	// Zone is where this sidecar is, or empty.
	Zone  string
	Watch []string
	Hold  time.Duration
	// StateDir is empty if there is none.
	StateDir string

	// DNS.Forward is empty both when forwarding is off and, with ForwardToSystem,
	// when the system's name servers are to be used.
	DNS             dnsserver.Options
	ForwardToSystem bool
	Balancer        balancer.Options
	Admin           netip.AddrPort
	AdminAllow      localuser.List

	LogJSON   bool
	LogLevel  slog.Level
	AccessLog bool
	// OTLP is the collector of spans, or nil.
	OTLP *url.URL

	// drainDelay is nil if each service is to have its default.
	drainDelay   *time.Duration
	tls          tlsFiles
	upstreamPair keyPairFiles
	// advertise is what containers inherit.
	advertise netip.Addr
	// credentials, mechanism and kerberos are what finishAuth puts into Session.
	credentials, mechanism string
	kerberos               kerberos.Options
	// ensembleFlags come from --ensemble, and ensembleEntries from the file's list.
	ensembleFlags, ensembleEntries []ensembleEntry
	// given is the text that the above was made from.
	given layer
}

// Service is one service that a sidecar checks and registers.
type Service struct {
	registry.Service
	// Port is where the service listens, and AdvertisePort where peers reach it.
	Port, AdvertisePort uint16
	// Advertise is the zero value if the sidecar is to choose.
	Advertise netip.Addr
	// External is the address of a service that runs elsewhere, or the zero value. The
	// ports and Advertise are then taken from it.
	External registry.Address
	Health   healthcheck.Options
	// RegisterIn names the ensembles beside the home in which the service registers.
	RegisterIn []string
	// Container names the container whose labels describe the service, if any. CheckAdvertised
	// says that its checks go to Advertise, even if that is not an address of this host.
	Container        string
	CheckAdvertised  bool
	ContainerStarted time.Time

	given layer
}

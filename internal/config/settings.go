package config

import (
	"crypto/x509"
	"log/slog"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/zksidecar/zksidecar/balancer"
	"github.com/zksidecar/zksidecar/healthcheck"
	"github.com/zksidecar/zksidecar/registry"
	"github.com/zksidecar/zksidecar/registry/advertise"
	"github.com/zksidecar/zksidecar/session"
)

// Group is a set of settings that belong together, and its heading in the help.
type Group string

// The groups. A command loads only those that it needs.
const (
	ZooKeeper Group = "ZooKeeper"
	Registry  Group = "Registry"
	Ensembles Group = "Several ensembles"
	Host      Group = "Host service"
	Docker    Group = "Docker"
	Stopping  Group = "Stopping"
	Peers     Group = "Peers"
	DNS       Group = "DNS"
	Balancer  Group = "Balancer"
	Admin     Group = "Local API"
	Access    Group = "Local users"
	Logging   Group = "Logging"
)

// Form is how many values a setting takes.
type Form int

// The forms.
const (
	// Single takes one value.
	Single Form = iota
	// Switch is true or false, and as a flag needs no value.
	Switch
	// List takes several values, repeated or with commas between them.
	List
	// Lines is a List whose values may hold commas. In the environment each has a line.
	Lines
)

// Setting is one flag, with its environment variable and its key in the file.
type Setting struct {
	Group   Group
	Form    Form
	Name    string
	Arg     string // what the value is, for the help
	Default string
	Usage   string

	// apply takes in one value. The Service is nil outside the Host group.
	apply applyFunc
}

type applyFunc func(c *Config, s *Service, text string) error

// Env is the setting's environment variable.
func (s Setting) Env() string {
	return "ZKSIDECAR_" + strings.ToUpper(strings.ReplaceAll(s.Name, "-", "_"))
}

const defaultCheckStatus = "2xx"

// Settings lists every setting, in the order of the help.
var Settings = []Setting{
	{ZooKeeper, Single, "zk", "SERVERS", "127.0.0.1:2181", "connect string: a:2181,b:2181[/chroot] or zookeeper://a:2181?backup=b:2181",
		set(parseHome, func(c *Config, v session.Ensemble) { c.Session.Ensemble = v })},
	{ZooKeeper, Single, "session-timeout", "DURATION", "10s", "session timeout to ask for; timers use the one that the server grants",
		set(duration(100*time.Millisecond), func(c *Config, v time.Duration) { c.Session.Timeout = v })},
	{ZooKeeper, Single, "zk-auth-file", "FILE", "", "file that holds user:password for digest authentication, plain or by SASL",
		set(readCredentials, func(c *Config, v string) { c.credentials = v })},
	{ZooKeeper, Single, "zk-sasl", "MECHANISM", "", "log in by SASL: digest (with --zk-auth-file) or kerberos",
		set(orOff(parseMechanism), func(c *Config, v string) { c.mechanism = v })},
	{ZooKeeper, Single, "zk-keytab", "FILE", "", "Kerberos keytab; without it, the ticket that kinit got is used",
		set(verbatim, func(c *Config, v string) { c.kerberos.Keytab = v })},
	{ZooKeeper, Single, "zk-principal", "NAME", "", "our Kerberos principal; needed if the keytab has several",
		set(parsePrincipal, func(c *Config, v string) { c.kerberos.Principal = v })},
	{ZooKeeper, Single, "zk-server-principal", "NAME", defaultServerPrincipal, "the servers' Kerberos principal; _HOST is each one's name in --zk",
		set(parsePrincipal, func(c *Config, v string) { c.kerberos.ServerPrincipal = v })},
	{ZooKeeper, Single, "zk-acl", "ACL", "", "ACL of new nodes, such as auth::cdrwa,world:anyone:r; without it they copy their parent's",
		set(session.ParseACL, func(c *Config, v []session.ACL) { c.Session.ACL = v })},
	{ZooKeeper, Single, "zk-tls-ca", "FILE", "", "use TLS, and trust the PEM certificates in this file (system: the host's)",
		set(verbatim, func(c *Config, v string) { c.tls.ca = v })},
	{ZooKeeper, Single, "zk-tls-cert", "FILE", "", "PEM client certificate for mutual TLS",
		set(verbatim, func(c *Config, v string) { c.tls.pair.cert = v })},
	{ZooKeeper, Single, "zk-tls-key", "FILE", "", "PEM key of the client certificate",
		set(verbatim, func(c *Config, v string) { c.tls.pair.key = v })},

	{Registry, Single, "dubbo-root", "PATH", "/dubbo", "root of the Dubbo nodes, or off",
		set(parseRoot, func(c *Config, v string) { c.Layout.Dubbo = v })},
	{Registry, Single, "curator-root", "PATH", "/services", "root of the Curator and Spring Cloud nodes, or off",
		set(parseRoot, func(c *Config, v string) { c.Layout.Curator = v })},

	{Ensembles, Lines, "ensemble", "NAME=SERVERS", "", "further ensemble to read; a service has the instances of all",
		set(parseEnsembleFlag, func(c *Config, v ensembleEntry) { c.ensembleFlags = append(c.ensembleFlags, v) })},

	{Host, Single, "service", "NAME", "", "name to register; without one the sidecar only discovers",
		setHost(verbatim, func(s *Service, v string) { s.Name = v })},
	{Host, Single, "port", "PORT", "", "port that the service listens on",
		setHost(parsePort, func(s *Service, v uint16) { s.Port = v })},
	{Host, Single, "external", "HOST:PORT", "", "in place of --port: address of a service that runs elsewhere; checks go there, and several sidecars may vouch for it",
		setHost(parseExternal, func(s *Service, v registry.Address) { s.External = v })},
	{Host, Switch, "exclusive", "", "", "register only one healthy instance of the service at a time; the others stand by",
		setHost(parseSwitch, func(s *Service, v bool) { s.Exclusive = v })},
	{Host, Single, "advertise", "ADDRESS", "", "IP address or go-sockaddr template to register; without it, our end of the ZooKeeper connection",
		setHost(advertise.Parse, func(s *Service, v netip.Addr) { s.Advertise = v })},
	{Host, Single, "advertise-port", "PORT", "", "port to register, if peers reach the service on another than --port",
		setHost(parsePort, func(s *Service, v uint16) { s.AdvertisePort = v })},
	{Host, Single, "protocol", "NAME", "http", "http, https, h2c, grpc, tri, dubbo or tcp",
		setHost(lowerCase, func(s *Service, v string) { s.Protocol = v })},
	{Host, Single, "weight", "N", strconv.Itoa(registry.DefaultWeight), "share of the traffic, beside the other instances' weights",
		setHost(number(0), func(s *Service, v int) { s.Weight = v })},
	{Host, Single, "warmup", "DURATION", "0s", "time over which a new instance rises to its weight",
		setHost(duration(0), func(s *Service, v time.Duration) { s.Warmup = v })},
	{Host, List, "tag", "TAG", "", "tag that callers can select, as in canary.orders.zk.local",
		setHost(verbatim, func(s *Service, v string) { s.Tags = append(s.Tags, v) })},
	{Host, Lines, "meta", "KEY=VALUE", "", "further URL parameter, such as group or version",
		setHost(parseParam, func(s *Service, v registry.Param) { s.Meta = append(s.Meta, v) })},
	{Host, List, "format", "NAME", "dubbo", "kind of node to write: dubbo, curator or both",
		setHost(parseFormats, func(s *Service, v []registry.Format) { s.Formats = append(s.Formats, v...) })},
	{Host, List, "register-in", "NAME", "", "further ensemble to register in, beside that of --zk",
		setHost(verbatim, func(s *Service, v string) { s.RegisterIn = append(s.RegisterIn, v) })},
	{Host, Lines, "check", "CHECK", "", "/path, http(s)://..., tcp[://host:port], grpc[://host:port/service], exec:COMMAND or ttl:10s; without one, any reply in the service's protocol",
		setHost(healthcheck.Parse, func(s *Service, v healthcheck.Check) { s.Health.Checks = append(s.Health.Checks, v) })},
	{Host, Lines, "check-header", "'NAME: VALUE'", "", "header that HTTP and gRPC checks send; Host also gives the TLS server name",
		setHost(healthcheck.ParseHeader, func(s *Service, v healthcheck.Header) { s.Health.Headers = append(s.Health.Headers, v) })},
	{Host, List, "check-status", "LIST", defaultCheckStatus, "statuses that pass an HTTP check, such as 2xx,301,429",
		setHost(healthcheck.ParseStatus, func(s *Service, v healthcheck.Status) { s.Health.Statuses = append(s.Health.Statuses, v) })},
	{Host, Single, "check-interval", "DURATION", "1s", "time from one probe to the next",
		setHost(duration(10*time.Millisecond), func(s *Service, v time.Duration) { s.Health.Interval = v })},
	{Host, Single, "check-timeout", "DURATION", "2s", "time after which a probe has failed",
		setHost(duration(time.Millisecond), func(s *Service, v time.Duration) { s.Health.Timeout = v })},
	{Host, Single, "rise", "N", "2", "passes in a row that register the service",
		setHost(number(1), func(s *Service, v int) { s.Health.Rise = v })},
	{Host, Single, "fall", "N", "3", "failures in a row that deregister it",
		setHost(number(1), func(s *Service, v int) { s.Health.Fall = v })},

	{Docker, Switch, "docker", "", "false", "register this host's containers from their zksidecar. labels; the engine is at DOCKER_HOST",
		set(parseSwitch, func(c *Config, v bool) { c.Docker = v })},

	{Stopping, Single, "drain-delay", "DURATION", "", "wait after deregistering, for callers to notice; without it 5s, but 15s for dubbo and tri, and 40s for --format curator",
		set(duration(0), func(c *Config, v time.Duration) { c.drainDelay = &v })},
	{Stopping, Single, "stop-signal", "NAME", "", "signal that stops the command, such as QUIT or WINCH; without it, the one that the sidecar got",
		set(parseSignal, func(c *Config, v syscall.Signal) { c.StopSignal = v })},
	{Stopping, Single, "stop-timeout", "DURATION", "20s", "time that the command and open requests then get to finish",
		set(duration(0), func(c *Config, v time.Duration) { c.StopTimeout = v })},

	{Peers, Single, "zone", "NAME", "", "data centre or zone of this host: its services register in it, and its calls prefer it",
		set(parseZone, func(c *Config, v string) { c.Zone = v })},
	{Peers, Single, "lane", "NAME", "", "lane of this host: only that lane's requests reach its services, and its calls go in it unless they name another",
		set(parseLane, func(c *Config, v string) { c.Balancer.Lane = v })},
	{Peers, List, "watch", "NAME", "", "service to follow from the start (*: all); others are followed from their first use",
		set(parseName, func(c *Config, v string) { c.Watch = append(c.Watch, v) })},
	{Peers, Single, "hold", "DURATION", "60s", "time that missing peers get to register again after a lost session",
		set(duration(0), func(c *Config, v time.Duration) { c.Hold = v })},
	{Peers, Single, "state-dir", "DIR", "", "where peers and maintenance are saved, or off; without it, systemd's or XDG's state directory",
		set(orOff(parseDir), func(c *Config, v string) { c.StateDir = v })},

	{DNS, Single, "dns", "ADDRESS", "127.0.0.1:8053", "DNS listener, or off",
		set(orOff(parseListener), func(c *Config, v netip.AddrPort) { c.DNS.Listen = v })},
	{DNS, List, "domain", "DOMAIN", "zk.local,zk.internal", "domain under which services are named",
		set(parseDomain, func(c *Config, v string) { c.DNS.Domains = append(c.DNS.Domains, v) })},
	{DNS, Single, "dns-ttl", "DURATION", "0s", "lifetime of answers, negative ones too, in whole seconds",
		set(parseTTL, func(c *Config, v time.Duration) { c.DNS.TTL = v })},
	{DNS, List, "dns-forward", "ADDRESS", "", "name server for all other names, or off; without it, the system's",
		set(orOff(parseNameServer), func(c *Config, v netip.AddrPort) { c.DNS.Forward = append(c.DNS.Forward, v) })},
	{DNS, List, "dns-to-proxy", "NAME", "", "service whose name resolves to the balancer (*: all)",
		set(parseName, func(c *Config, v string) { c.DNS.ToProxy = append(c.DNS.ToProxy, v) })},

	{Balancer, Single, "proxy", "ADDRESS", "127.0.0.1:8054", "balancer listener, or off",
		set(orOff(parseListener), func(c *Config, v netip.AddrPort) { c.Balancer.Listen = v })},
	{Balancer, List, "upstream", "NAME=[tcp://]HOST:PORT", "", "local port of its own for one service, HTTP or raw TCP",
		set(parseUpstream, func(c *Config, v balancer.Upstream) { c.Balancer.Upstreams = append(c.Balancer.Upstreams, v) })},
	{Balancer, Single, "upstream-ca", "FILE", "", "PEM certificates that HTTPS instances are verified with; without it, the host's. Checks trust both",
		set(readCertPool, func(c *Config, v *x509.CertPool) { c.Balancer.RootCAs = v })},
	{Balancer, Single, "upstream-cert", "FILE", "", "PEM client certificate for HTTPS instances and checks; read again when renewed",
		set(verbatim, func(c *Config, v string) { c.upstreamPair.cert = v })},
	{Balancer, Single, "upstream-key", "FILE", "", "PEM key of that certificate",
		set(verbatim, func(c *Config, v string) { c.upstreamPair.key = v })},
	{Balancer, Single, "lane-header", "NAME", balancer.DefaultLaneHeader, "header in which a request names its lane",
		set(parseLaneHeader, func(c *Config, v string) { c.Balancer.LaneHeader = v })},
	{Balancer, Switch, "ignore-lanes", "", "false", "remove the lane that a request names; for a sidecar that serves outside clients",
		set(parseSwitch, func(c *Config, v bool) { c.Balancer.IgnoreLanes = v })},
	{Balancer, Single, "connect-timeout", "DURATION", "1s", "time for each try to connect to an instance",
		set(duration(time.Millisecond), func(c *Config, v time.Duration) { c.Balancer.ConnectTimeout = v })},
	{Balancer, Single, "response-timeout", "DURATION", "off", "time for each try until the response's headers, or off",
		set(orOff(duration(0)), func(c *Config, v time.Duration) { c.Balancer.ResponseTimeout = v })},

	{Admin, Single, "admin", "ADDRESS", "127.0.0.1:8055", "address of the sidecar's local API and status page, or off",
		set(orOff(parseListener), func(c *Config, v netip.AddrPort) { c.Admin = v })},

	{Access, List, "admin-allow", "USER", "", "user, @GROUP or * that may control the sidecar and use its ZooKeeper credentials, beside root and its own user",
		func(c *Config, _ *Service, text string) error { return c.AdminAllow.Add(text) }},

	{Logging, Single, "log-format", "NAME", "text", "text or json",
		set(parseLogFormat, func(c *Config, v bool) { c.LogJSON = v })},
	{Logging, Single, "log-level", "NAME", "info", "debug, info, warn or error",
		set(parseLogLevel, func(c *Config, v slog.Level) { c.LogLevel = v })},
	{Logging, Switch, "access-log", "", "false", "log each request through the balancer",
		set(parseSwitch, func(c *Config, v bool) { c.AccessLog = v })},
	{Logging, Single, "otlp", "URL", "", "send a span for each request to this OTLP/HTTP collector, such as http://127.0.0.1:4318; without it, OTEL_EXPORTER_OTLP_ENDPOINT",
		set(parseCollector, func(c *Config, v *url.URL) { c.OTLP = v })},
}

func set[T any](parse func(string) (T, error), store func(*Config, T)) applyFunc {
	return func(c *Config, _ *Service, text string) error {
		value, err := parse(text)
		store(c, value)
		return err
	}
}

func setHost[T any](parse func(string) (T, error), store func(*Service, T)) applyFunc {
	return func(_ *Config, s *Service, text string) error {
		value, err := parse(text)
		store(s, value)
		return err
	}
}

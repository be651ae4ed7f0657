package config

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/zksidecar/zksidecar/base/yamlfile"
	"github.com/zksidecar/zksidecar/healthcheck"
	"github.com/zksidecar/zksidecar/registry"
	"github.com/zksidecar/zksidecar/registry/format"
)

// Flag is one setting as it stood on the command line.
type Flag struct{ Name, Value string }

// Sources is where settings come from. A flag overrides the environment, which overrides
// the file.
type Sources struct {
	Flags     []Flag
	LookupEnv func(string) (string, bool)
	// File is the path of the YAML file, or empty.
	File string
}

func (src Sources) getenv(name string) string {
	value, _ := src.LookupEnv(name)
	return value
}

// identity names the settings that make a service this one and no other. The
// entries of a services list inherit all others.
var identity = []string{"service", "port", "advertise-port", "external", "exclusive"}

// Load reads and validates every setting. An error is one sentence that names
// the setting and the fix.
func Load(src Sources) (*Config, error) {
	c, entries, err := load(src, func(g Group) bool { return g != Host })
	if err != nil {
		return nil, err
	}
	if c.given["service"].values != nil {
		entries = slices.Insert(entries, 0, entry{layer: c.given})
	}
	for _, e := range entries {
		service, err := c.loadService(e)
		if err != nil {
			return nil, err
		}
		c.Services = append(c.Services, service)
	}
	// After a reload that turns docker off, the containers go on inheriting until a restart.
	var inherited Service
	if err := c.apply(c.given, &inherited, func(g Group) bool { return g == Host }); err != nil && c.Docker {
		return nil, err
	}
	c.advertise = inherited.Advertise
	return c, cmp.Or(c.checkUnusedSettings(), c.checkUnusedCheckSettings(), c.checkListeners(), c.finishDNS())
}

// LoadGroups reads only the given groups, for a command that needs no others and
// may have no right to read the files that they name.
func LoadGroups(src Sources, groups ...Group) (*Config, error) {
	c, _, err := load(src, func(g Group) bool { return slices.Contains(groups, g) })
	return c, err
}

func load(src Sources, wanted func(Group) bool) (*Config, []entry, error) {
	file, err := yamlFile{yamlfile.File(src.File), src.LookupEnv}.read()
	if err != nil {
		return nil, nil, err
	}
	below, above := merge(defaultLayer(src.getenv), file.top), src.overrides()
	for i, e := range file.services {
		file.services[i].layer = merge(below.without(identity...), e.layer, above.without(identity...))
	}
	c := &Config{File: src.File, FileBlank: file.top == nil, ensembleEntries: file.ensembles, given: merge(below, above)}
	if err := c.apply(c.given, nil, wanted); err != nil {
		return nil, nil, err
	}
	if err := c.finishEnsemble(merge(file.top, above), wanted, src.getenv); err != nil {
		return nil, nil, err
	}
	if wanted(Ensembles) {
		if err := c.loadEnsembles(merge(below, above), src.getenv); err != nil {
			return nil, nil, err
		}
	}
	c.Balancer.Certificate, err = c.upstreamPair.load("--upstream-cert and --upstream-key")
	return c, file.services, err
}

// finishEnsemble completes Session and Layout, and makes them the first of Ensembles.
// explicit holds the settings that are not defaults.
func (c *Config) finishEnsemble(explicit layer, wanted func(Group) bool, getenv func(string) string) (err error) {
	if err := c.applyRootsInURL(explicit); err != nil {
		return err
	}
	if wanted(Registry) && c.Layout.Dubbo == c.Layout.Curator {
		return errors.New("--dubbo-root and --curator-root are the same; give two paths, or turn just one off")
	}
	if wanted(ZooKeeper) {
		if err := c.finishAuth(getenv); err != nil {
			return err
		}
	}
	c.Session.TLS, err = c.tls.config()
	if err == nil && c.Session.TLS != nil && c.Session.TLS.RootCAs != nil {
		c.Session.RootCAs = rereadCertPool(c.tls.ca, c.Session.TLS.RootCAs)
	}
	c.Ensembles = []Ensemble{{Name: HomeName, Session: c.Session, Layout: c.Layout, credentials: c.credentials, given: c.given}}
	return err
}

func (c *Config) apply(l layer, service *Service, wanted func(Group) bool) error {
	for _, s := range Settings {
		if !wanted(s.Group) {
			continue
		}
		if err := l[s.Name].unfilled; err != nil {
			return err
		}
		for _, text := range l[s.Name].values {
			if err := s.apply(c, service, text); err != nil {
				return fmt.Errorf("%s: %w", l[s.Name].origin, err)
			}
		}
	}
	return nil
}

func (c *Config) loadService(e entry) (Service, error) {
	s := Service{given: e.layer}
	if err := c.apply(e.layer, &s, func(g Group) bool { return g == Host }); err != nil {
		return s, err
	}
	if err := s.applyExternal(); err != nil {
		return s, err
	}
	s.addZone(c.Zone)
	s.AdvertisePort = cmp.Or(s.AdvertisePort, s.Port)
	if len(s.Health.Checks) == 0 {
		s.Health.Checks = []healthcheck.Check{healthcheck.Default(s.Protocol)}
	}
	err := s.addLane(c.Balancer.Lane)
	if err == nil {
		err = c.checkService(s)
	}
	if err == nil {
		s.RegisterIn, err = c.furtherEnsembles(s)
	}
	if err != nil && e.origin != "" {
		err = fmt.Errorf("%s: %w", e.origin, err)
	}
	return s, err
}

func (c *Config) checkService(s Service) error {
	switch {
	case s.Name == "":
		return errors.New("this entry has no name; add service: NAME")
	case s.Port == 0:
		return fmt.Errorf("--service %q has no port; give --port, or --external for one that runs elsewhere", s.Name)
	case slices.ContainsFunc(c.Services, s.Repeats):
		return fmt.Errorf("--service %q is given twice with port %d; remove one", s.Name, s.AdvertisePort)
	}
	return cmp.Or(s.checkRoots(c.Layout), format.Validate(s.Service))
}

func (s Service) checkRoots(roots registry.Layout) error {
	switch {
	case slices.Contains(s.Formats, registry.FormatDubbo) && roots.Dubbo == "":
		return errors.New("--format dubbo has nowhere to write with --dubbo-root off; give --format curator")
	case slices.Contains(s.Formats, registry.FormatCurator) && roots.Curator == "":
		return errors.New("--format curator has nowhere to write with --curator-root off; give --format dubbo")
	}
	return nil
}

// Repeats reports whether two services may have the same name and address. An address that is
// yet to be chosen could turn out to be any of this host's.
func (s Service) Repeats(other Service) bool {
	elsewhere := other.External != s.External || other.CheckAdvertised != s.CheckAdvertised
	apart := other.host() != s.host() && (other.host() != "" && s.host() != "" || elsewhere)
	return other.Name == s.Name && other.AdvertisePort == s.AdvertisePort && !apart
}

// checkUnusedSettings refuses settings that would otherwise be ignored silently.
func (c *Config) checkUnusedSettings() error {
	if c.given["service"].values != nil {
		return nil
	}
	needService := identity
	switch {
	case len(c.Services) > 0:
	case c.Docker:
		needService = slices.Concat(identity, []string{"check", "check-header"})
	default:
		needService = slices.Concat(identity, []string{"check", "check-header", "tag", "meta"})
	}
	for _, name := range needService {
		if unused, ok := c.given[name]; ok && unused.values != nil {
			return fmt.Errorf("%s is given for no service; give --service too", unused.origin)
		}
	}
	if len(c.Services) == 0 {
		// Nothing uses the rest, but a mistake in it is still a mistake.
		var unused Service
		if err := c.apply(c.given, &unused, func(g Group) bool { return g == Host }); err != nil {
			return err
		}
		_, err := c.furtherEnsembles(Service{RegisterIn: unused.RegisterIn, given: c.given})
		return err
	}
	return nil
}

// checkUnusedCheckSettings refuses a --check-header or --check-status that no check uses.
// One at the top of the file is used if any of the services that inherit it uses it.
func (c *Config) checkUnusedCheckSettings() error {
	for _, setting := range []struct {
		name    string
		applies func(healthcheck.Check) bool
	}{{"check-header", healthcheck.Check.SendsHeaders}, {"check-status", healthcheck.Check.TestsStatus}} {
		for _, s := range c.Services {
			given := s.given[setting.name]
			if given.values == nil || slices.Equal(given.values, []string{defaultCheckStatus}) {
				continue
			}
			if !slices.ContainsFunc(c.Services, func(other Service) bool {
				return other.given[setting.name].origin == given.origin && slices.ContainsFunc(other.Health.Checks, setting.applies)
			}) {
				return fmt.Errorf("%s applies to none of the checks of %q; give --check /path too", given.origin, s.Name)
			}
		}
	}
	return nil
}

// checkListeners refuses an address that is given twice, which at the start would
// look as if another program had the port.
func (c *Config) checkListeners() error {
	owners := map[netip.AddrPort]string{}
	claim := func(flag string, addr netip.AddrPort) error {
		if owner := owners[addr]; owner != "" && addr.Port() != 0 {
			return fmt.Errorf("%s and %s both listen on %s; give each its own address", owner, flag, addr)
		}
		owners[addr] = flag
		return nil
	}
	err := cmp.Or(claim("--dns", c.DNS.Listen), claim("--proxy", c.Balancer.Listen), claim("--admin", c.Admin))
	for _, upstream := range c.Balancer.Upstreams {
		err = cmp.Or(err, claim("--upstream "+upstream.Service, upstream.Listen))
	}
	return err
}

func (c *Config) finishDNS() error {
	c.Balancer.Domains, c.DNS.ProxyAddr = c.DNS.Domains, c.Balancer.Listen.Addr()
	c.ForwardToSystem = len(c.DNS.Forward) == 0
	if slices.Contains(c.DNS.Forward, netip.AddrPort{}) {
		if len(c.DNS.Forward) > 1 {
			return fmt.Errorf("%s: off stands beside a name server; give one or the other", c.given["dns-forward"].origin)
		}
		c.DNS.Forward = nil
	}
	switch {
	case len(c.DNS.Domains) == 0:
		return fmt.Errorf("%s: there is no domain; give one, like zk.local", c.given["domain"].origin)
	case slices.Contains(c.DNS.Forward, c.DNS.Listen):
		return fmt.Errorf("%s: %s is this sidecar's own --dns; name another server", c.given["dns-forward"].origin, c.DNS.Listen)
	case len(c.DNS.ToProxy) > 0 && (!c.DNS.Listen.IsValid() || !c.Balancer.Listen.IsValid()):
		return fmt.Errorf("%s needs both --dns and --proxy; turn them on", c.given["dns-to-proxy"].origin)
	}
	return nil
}

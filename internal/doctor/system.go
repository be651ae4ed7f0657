package doctor

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strings"

	"github.com/miekg/dns"

	"github.com/zksidecar/zksidecar/dnsserver"
)

const (
	resolvConf   = "/etc/resolv.conf"
	nsswitchConf = "/etc/nsswitch.conf"
	resolvedStub = "127.0.0.53"
	// dockerResolver serves the containers of a user network.
	dockerResolver = "127.0.0.11"
)

var (
	hostsLine = regexp.MustCompile(`(?m)^\s*hosts\s*:([^#\n]*)`)
	// mdnsFirst finds an mDNS module that may end the search.
	mdnsFirst = regexp.MustCompile(`\bmdns\w*\s*\[[^\]]*(?i:return)[^\]]*\]`)
	dnsSource = regexp.MustCompile(`\b(dns|resolve)\b`)
)

// system is how this host's files say that names are resolved.
type system struct {
	listener netip.AddrPort
	// listsSidecar and others split the name servers of resolv.conf.
	listsSidecar bool
	others       []string
	// hosts is that line of nsswitch.conf, or empty.
	hosts        string
	usesResolved bool
	macOS        bool
}

// readSystem takes a file that cannot be read to be empty, as the C libraries do.
func readSystem(listener netip.AddrPort) system {
	s := system{listener: listener, macOS: runtime.GOOS == "darwin"}
	others, err := dnsserver.SystemUpstreams(resolvConf, listener)
	for _, server := range others {
		s.others = append(s.others, server.Addr().String())
	}
	s.listsSidecar = errors.Is(err, dnsserver.ErrOnlySelf)
	if config, err := dns.ClientConfigFromFile(resolvConf); err == nil {
		for _, server := range config.Servers {
			if addr, err := netip.ParseAddr(server); err == nil && !slices.Contains(s.others, addr.Unmap().String()) {
				s.listsSidecar = true
			}
		}
	}
	nsswitch, _ := os.ReadFile(nsswitchConf)
	if match := hostsLine.FindSubmatch(nsswitch); match != nil {
		s.hosts = strings.Join(strings.Fields(string(match[1])), " ")
	}
	s.usesResolved = slices.Contains(s.others, resolvedStub) ||
		(dnsSource.FindString(s.hosts) == "resolve" && exists("/run/systemd/resolve/io.systemd.Resolve"))
	return s
}

// explain gives the likeliest reason why the domains do not resolve.
func (s system) explain(domains []string) (topic, cause, fix string) {
	addr := s.listener.Addr()
	if addr.IsUnspecified() {
		addr = loopbacks[0]
	}
	onlyLocal := !slices.ContainsFunc(domains, func(domain string) bool { return !strings.HasSuffix("."+domain, ".local") })
	mdns := mdnsFirst.FindString(dnsSource.Split(s.hosts+" ", 2)[0])
	switch {
	case s.macOS:
		return "resolver", "macOS has no resolver for them",
			fmt.Sprintf("Put the lines `nameserver %s` and `port %d` in /etc/resolver/%s.", addr, s.listener.Port(), domains[0])
	case s.usesResolved:
		topic, cause = "resolver", "systemd-resolved does not route them to the sidecar"
		if onlyLocal {
			topic, cause = "mdns", "systemd-resolved keeps .local for mDNS unless a routing domain says otherwise"
		}
		return topic, cause, fmt.Sprintf("Put `[Resolve]`, `DNS=%s` and `Domains=~%s` in /etc/systemd/resolved.conf.d/zksidecar.conf, and restart systemd-resolved. "+
			"Give the sidecar --dns-forward off, or the two would pass other names back and forth.",
			netip.AddrPortFrom(addr, s.listener.Port()), strings.Join(domains, " ~"))
	case s.hosts != "" && !slices.Contains(strings.Fields(s.hosts), "dns"):
		return "resolver", fmt.Sprintf("the hosts line of %s (%s) never asks DNS", nsswitchConf, s.hosts), "Add `dns` to that line."
	case mdns != "" && onlyLocal && s.listsSidecar:
		return "mdns", fmt.Sprintf("`%s` in %s keeps .local for mDNS", mdns, nsswitchConf),
			"Use a --domain outside .local, as the default zk.internal is, or put `dns` before the mDNS module."
	case slices.Equal(s.others, []string{dockerResolver}) && !s.listsSidecar:
		return "resolver", "Docker's resolver does not pass them to the sidecar",
			"Give Docker `--dns 127.0.0.1 --dns SERVER`, where SERVER resolves all other names, and give the sidecar `--dns 127.0.0.1:53 --dns-forward off`. " +
				"Or call through the balancer, which needs no DNS."
	case s.listsSidecar:
		return "resolver", resolvConf + " names the sidecar, but something answers before it is asked",
			fmt.Sprintf("Look at the hosts line of %s, and empty any cache such as nscd's.", nsswitchConf)
	}
	cause, fix = resolvConf+" names no server", fmt.Sprintf("Make `nameserver %s` the only one in %s", addr, resolvConf)
	if len(s.others) > 0 {
		cause = fmt.Sprintf("%s leads to %s, not to the sidecar", resolvConf, some(s.others))
		fix += ", with --dns-forward " + strings.Join(s.others, ",") + " for other names"
	}
	if s.listener.Port() != 53 {
		fix = fmt.Sprintf("That file cannot name a port, so give --dns %s. %s", netip.AddrPortFrom(addr, 53), fix)
	}
	return "resolver", cause, fix + ". Or call through the balancer, which needs no DNS."
}

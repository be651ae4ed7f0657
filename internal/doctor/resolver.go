package doctor

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"os/exec"
	"slices"
	"strings"

	"github.com/miekg/dns"
	"golang.org/x/net/http/httpproxy"

	"github.com/zksidecar/zksidecar/internal/api"
)

// A sidecar answers probeName with probeAddr whatever ZooKeeper does, and nothing
// else would. The address is private, so a resolver that filters those is detected.
const probeName = "0a000001.addr."

var probeAddr = netip.AddrFrom4([4]byte{10, 0, 0, 1})

// resolver resolves a name as a program would. It tries the lookup first,
// and reads the host's files only to explain a failure, so a set-up that it does
// not know passes if it works.
func (e *diagnosis) resolver(ctx context.Context, asked *api.Service) {
	listener := e.status.Listeners.DNS
	if !listener.IsValid() {
		if e.forDNS() == Problem {
			e.add(Problem, "dns", "The sidecar's DNS is off.", "Give it a --dns address.")
		}
		return
	}
	if err := askDirectly(ctx, listener, probeName+e.Domains[0]); err != nil {
		e.add(Problem, "dns", fmt.Sprintf("The sidecar's DNS does not answer at %s: %v.", listener, err), "Look for a firewall rule that drops or redirects UDP to that port.")
		return
	}
	e.ok("dns", "The sidecar's DNS answers at %s.", listener)

	domains := e.Domains
	if e.domain() != "" {
		domains = []string{e.domain()}
	}
	failing := slices.DeleteFunc(slices.Clone(domains), func(domain string) bool {
		return slices.Contains(systemLookup(ctx, probeName+domain), probeAddr)
	})
	system := readSystem(listener)
	switch {
	case system.listsSidecar && len(system.others) > 0 && (len(failing) > 0 || !system.usesResolved):
		e.add(Problem, "second-server",
			fmt.Sprintf("%s lists %s beside the sidecar. A program may ask either and accept its \"no such name\"; musl asks both at once.", resolvConf, some(system.others)),
			"Leave the sidecar as the only name server, and give it the others with --dns-forward.")
	case len(failing) > 0:
		level := e.forDNS()
		if system.listsSidecar && len(failing) == len(domains) {
			level = Problem
		}
		topic, cause, fix := system.explain(failing)
		e.add(level, topic, fmt.Sprintf("Programs on this host cannot resolve names under %s: %s.", strings.Join(failing, " or "), cause), fix)
	default:
		e.ok("resolver", "The system's resolver leads to the sidecar for %s.", strings.Join(domains, " and "))
		e.shadowed(ctx, asked)
	}
	if system.listsSidecar && len(system.others) == 0 && len(e.status.DNSForward) == 0 {
		e.add(Note, "resolver", "The sidecar is this host's only name server and forwards nothing, so no other name resolves.", "Give it --dns-forward.")
	}
	for _, server := range e.status.DNSLoops {
		e.add(Problem, "dns-loop", fmt.Sprintf("%s and the sidecar forward other names to each other, so neither can resolve them.", server.Addr()),
			"Give that server a second one to ask, as with Docker's `--dns 127.0.0.1 --dns SERVER`, and give the sidecar --dns-forward off.")
	}
	e.httpProxy(domains[0])
}

// shadowed finds a name that something answers before the sidecar is asked.
func (e *diagnosis) shadowed(ctx context.Context, asked *api.Service) {
	if asked == nil || len(asked.Instances) == 0 || e.forDNS() != Problem || e.toProxy(asked.Name, asked.Instances) || strings.HasPrefix(e.Name, "-") {
		return
	}
	got := systemLookup(ctx, e.Name)
	if !slices.ContainsFunc(asked.Instances, func(in api.Instance) bool { return slices.Contains(got, in.Address) }) {
		e.add(Problem, "resolver", fmt.Sprintf("Programs on this host resolve %s to %v, which is none of its instances.", e.Name, got),
			"Remove the name from /etc/hosts, and empty any cache such as nscd's.")
	}
}

// httpProxy finds a proxy that would take the names, and know nothing of them.
func (e *diagnosis) httpProxy(domain string) {
	proxy := proxyFor(domain)
	if proxy == nil || e.isBalancer(proxy) {
		return
	}
	e.add(e.forDNS(), "http-proxy", fmt.Sprintf("http_proxy sends requests for names under %s to %s, which is not the sidecar.", domain, proxy.Host),
		fmt.Sprintf("Add .%s to no_proxy in the program's environment.", domain))
}

// proxyFor is the proxy that the environment gives for a domain's names, or nil.
func proxyFor(domain string) *url.URL {
	proxy, _ := httpproxy.FromEnvironment().ProxyFunc()(&url.URL{Scheme: "http", Host: "service." + domain}) // nil on an error
	return proxy
}

// isBalancer goes by the port, since a host has many spellings.
func (e *diagnosis) isBalancer(proxy *url.URL) bool {
	return proxy != nil && e.status != nil && proxy.Port() == fmt.Sprint(e.status.Listeners.Proxy.Port())
}

func askDirectly(ctx context.Context, listener netip.AddrPort, name string) error {
	if listener.Addr().IsUnspecified() {
		listener = netip.AddrPortFrom(loopbacks[0], listener.Port())
	}
	_, _, err := (&dns.Client{Timeout: answerTimeout}).ExchangeContext(ctx, new(dns.Msg).SetQuestion(dns.Fqdn(name), dns.TypeA), listener.String())
	return err
}

// systemLookup resolves a name as a C program would. On Linux that takes getent,
// because a static Go binary cannot load the modules of nsswitch.conf.
func systemLookup(ctx context.Context, name string) (addrs []netip.Addr) {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	getent, err := exec.LookPath("getent")
	if err != nil {
		addrs, _ = net.DefaultResolver.LookupNetIP(ctx, "ip", name) // a failure is an empty answer
		for i, addr := range addrs {
			addrs[i] = addr.Unmap()
		}
		return addrs
	}
	output, _ := exec.CommandContext(ctx, getent, "hosts", name).Output() // likewise
	for word := range strings.FieldsSeq(string(output)) {
		if addr, err := netip.ParseAddr(word); err == nil {
			addrs = append(addrs, addr)
		}
	}
	return addrs
}

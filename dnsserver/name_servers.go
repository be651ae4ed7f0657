package dnsserver

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/miekg/dns"
)

// resolvConfInterval is how long a change to resolv.conf may go unseen.
const resolvConfInterval = time.Second

// nameServers is a list of upstreams that is fixed, or follows a resolv.conf file.
type nameServers struct {
	resolvConf string // empty for a fixed list
	self       netip.AddrPort
	log        *slog.Logger
	list       atomic.Pointer[upstreams]

	mu     sync.Mutex // one refresh at a time
	readAt time.Time
}

func newNameServers(fixed []netip.AddrPort, resolvConf string, self netip.AddrPort, log *slog.Logger) *nameServers {
	n := &nameServers{resolvConf: resolvConf, self: self, log: log}
	n.list.Store(new(upstreams{}.replacedBy(fixed, log)))
	n.refresh()
	return n
}

// current never blocks.
func (n *nameServers) current() upstreams { return *n.list.Load() }

// refresh reads the file, unless it has just been read. A file that names no other
// server leaves the list as it is: it is being rewritten, or has been pointed at us.
func (n *nameServers) refresh() {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.resolvConf == "" || time.Since(n.readAt) < resolvConfInterval {
		return
	}
	first := n.readAt.IsZero()
	n.readAt = time.Now()
	addrs, _ := SystemUpstreams(n.resolvConf, n.self) // a failure gives none
	if next := n.current().replacedBy(addrs, n.log); len(next) > 0 && !slices.Equal(next, n.current()) {
		n.list.Store(&next)
		if !first {
			n.log.Info("the system's name servers have changed", "upstreams", next.addrs())
		}
	}
}

// ErrOnlySelf means that the system's only name server is the sidecar itself.
var ErrOnlySelf = errors.New("the system's only name server is this sidecar")

// SystemUpstreams returns the name servers in the resolv.conf file at a path, less
// any that would reach a listener on self. A missing or empty file names none,
// which is no error.
func SystemUpstreams(resolvConf string, self netip.AddrPort) ([]netip.AddrPort, error) {
	config, err := dns.ClientConfigFromFile(resolvConf)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("read the system's name servers: %w", err)
	}
	var servers []netip.AddrPort
	for _, server := range config.Servers {
		// The C libraries, too, skip what is not an address.
		if addr, err := netip.ParseAddr(server); err == nil {
			servers = append(servers, netip.AddrPortFrom(addr.Unmap(), 53))
		}
	}
	others := withoutSelf(servers, unmap(self))
	if len(others) == 0 && len(servers) > 0 {
		return nil, ErrOnlySelf
	}
	return others, nil
}

// withoutSelf returns the servers that are not the listener on self.
func withoutSelf(servers []netip.AddrPort, self netip.AddrPort) []netip.AddrPort {
	return slices.DeleteFunc(slices.Clone(servers), func(server netip.AddrPort) bool {
		return server.Port() == self.Port() && reaches(server.Addr().Unmap(), self.Addr())
	})
}

// reaches reports whether what is sent to addr arrives at a listener on bound.
func reaches(addr, bound netip.Addr) bool {
	switch addr { // as a destination, a wildcard means loopback
	case netip.IPv4Unspecified():
		addr = loopback4
	case netip.IPv6Unspecified():
		addr = netip.IPv6Loopback()
	}
	if !bound.IsUnspecified() || bound.Is4() && addr.Is6() {
		return addr == bound
	}
	host, _ := readHostNetworks() // if this fails, the forwarder still ends the loop
	return addr.IsLoopback() || host.has(addr.WithZone(""))
}

var loopback4 = netip.AddrFrom4([4]byte{127, 0, 0, 1})

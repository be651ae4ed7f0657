// Package advertise finds the address at which other hosts reach this one.
package advertise

import (
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/go-sockaddr"
	"github.com/hashicorp/go-sockaddr/template"
)

var (
	// plainInterface finds an interface that a template names without a pattern.
	plainInterface = regexp.MustCompile(`(GetInterfaceIPs?|(?:include|exclude)\s+"name")\s+"([\w-]+)"`)
	// bridgeName matches the interfaces that lead only to this host's containers and virtual machines.
	bridgeName = regexp.MustCompile(`^(docker|br-|veth|cni|flannel|podman|virbr|lxcbr|lxdbr|vmnet|vboxnet)`)
)

// Parse reads an IP address, or evaluates a go-sockaddr template.
func Parse(text string) (netip.Addr, error) {
	result := text
	if strings.Contains(text, "{{") {
		// go-sockaddr takes a name as an unanchored pattern, so eth0 would match veth0a.
		var err error
		result, err = template.Parse(plainInterface.ReplaceAllString(text, `$1 "^$2$$"`))
		if err != nil {
			return netip.Addr{}, fmt.Errorf(`the template is wrong (%w); write it like {{ GetInterfaceIP "eth0" }}`, err)
		}
		if n := len(strings.Fields(result)); n != 1 {
			return netip.Addr{}, fmt.Errorf("the template %q gives %d addresses on this host; make it give exactly one", text, n)
		}
	}
	addr, err := netip.ParseAddr(strings.Trim(strings.TrimSpace(result), "[]"))
	if err != nil {
		return netip.Addr{}, fmt.Errorf("%q is not an IP address; give one without a port, or a go-sockaddr template", result)
	}
	addr = addr.Unmap()
	if addr.IsUnspecified() || addr.IsMulticast() || addr.Zone() != "" {
		return netip.Addr{}, fmt.Errorf("no other host can connect to %s; give the address at which peers reach this one", addr)
	}
	return addr, nil
}

// Choose picks the address to advertise when none was given, and says
// why. zkLocal is our end of the connection to ZooKeeper.
func Choose(zkLocal netip.Addr) (addr netip.Addr, why string) {
	if !zkLocal.IsLoopback() && zkLocal.Zone() == "" {
		return zkLocal, "the local end of the ZooKeeper connection"
	}
	addr = hostAddress()
	if addr.IsLoopback() {
		return addr, "this host has no other address"
	}
	return addr, "this host's own address, since ZooKeeper is reached over loopback"
}

// CheckAddress is where to probe a service that is advertised at addr. It is
// never loopback unless addr is, so that a service which listens on loopback
// alone is not published where nobody can reach it.
func CheckAddress(addr netip.Addr) netip.Addr {
	if _, local := InterfaceOf(addr); local || addr.IsLoopback() {
		return addr
	}
	return hostAddress()
}

// InterfaceOf finds the interface of this host that has addr.
func InterfaceOf(addr netip.Addr) (net.Interface, bool) {
	all, _ := sockaddr.GetAllInterfaces() // on an error there is none to find
	i := slices.IndexFunc(all, func(a sockaddr.IfAddr) bool { return addrOf(a) == addr })
	if i < 0 {
		return net.Interface{}, false
	}
	return all[i].Interface, true
}

// IsBridge reports whether an interface, by its name, is a bridge to containers
// or virtual machines, which other hosts cannot reach.
func IsBridge(name string) bool { return bridgeName.MatchString(name) }

// hostAddress is go-sockaddr's private address, except that a public one comes
// before a bridge's. Left alone it picks docker0 on a host without `ip`.
func hostAddress() netip.Addr {
	private, _ := sockaddr.GetPrivateInterfaces() // on an error there is none to pick
	public, _ := sockaddr.GetPublicInterfaces()
	return firstReachable(slices.Concat(private, public))
}

func firstReachable(candidates sockaddr.IfAddrs) netip.Addr {
	if len(candidates) == 0 {
		return netip.AddrFrom4([4]byte{127, 0, 0, 1})
	}
	i := slices.IndexFunc(candidates, func(a sockaddr.IfAddr) bool { return !IsBridge(a.Name) })
	return addrOf(candidates[max(i, 0)])
}

func addrOf(a sockaddr.IfAddr) netip.Addr {
	addr, _ := netip.AddrFromSlice(*(*sockaddr.ToIPAddr(a.SockAddr)).NetIP())
	return addr.Unmap()
}

// IsContainer reports whether an address of ours, from CheckAddress, is a container's. That address, or
// a port that is published for it, goes to the next container when this one stops.
func IsContainer(addr netip.Addr) bool {
	if addr.IsLoopback() {
		return false
	}
	face, found := InterfaceOf(addr)
	return found && leadsToOtherNamespace(face)
}

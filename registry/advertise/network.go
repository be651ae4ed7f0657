package advertise

import (
	"net"
	"net/netip"
	"slices"
)

// Network is this host's addresses at one moment.
type Network struct {
	Addrs []netip.Addr
	// Choice is what Choose gives. It is zero if that is not known, or is an address that other
	// hosts cannot reach: a service does not move to such an address when its own is gone.
	Choice netip.Addr

	zkLocal netip.Addr
}

// Has reports whether addr is an address of this host.
func (n Network) Has(addr netip.Addr) bool {
	return addr.IsLoopback() || slices.Contains(n.Addrs, addr)
}

// Next reads the network again. zkLocal is our end of the connection to ZooKeeper, or zero if there
// is none. choose stands for Choose, which may run a program and so is called only after a change.
func (n Network) Next(zkLocal netip.Addr, choose func(zkLocal netip.Addr) netip.Addr) (Network, error) {
	found, err := net.InterfaceAddrs()
	if err != nil {
		return n, err
	}
	next := Network{zkLocal: zkLocal}
	for _, each := range found {
		if prefix, ok := each.(*net.IPNet); ok {
			addr, _ := netip.AddrFromSlice(prefix.IP)
			next.Addrs = append(next.Addrs, addr.Unmap())
		}
	}
	if zkLocal == n.zkLocal && slices.Equal(next.Addrs, n.Addrs) {
		return n, nil
	}
	if zkLocal.IsValid() {
		addr := choose(zkLocal)
		if link, ok := InterfaceOf(addr); ok && !addr.IsLoopback() && !IsBridge(link.Name) {
			next.Choice = addr
		}
	}
	return next, nil
}

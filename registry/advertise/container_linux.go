package advertise

import (
	"encoding/binary"
	"net"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"
)

// leadsToOtherNamespace reports whether an interface is one end of a link whose other end is in
// another network namespace, as the veth, macvlan or ipvlan of a container is.
func leadsToOtherNamespace(face net.Interface) bool {
	// After an error there is no such link to find.
	table, _ := syscall.NetlinkRIB(syscall.RTM_GETLINK, syscall.AF_UNSPEC)
	links, _ := syscall.ParseNetlinkMessage(table)
	for _, link := range links {
		// The index is the second word of an ifinfomsg.
		if link.Header.Type == syscall.RTM_NEWLINK && int(binary.NativeEndian.Uint32(link.Data[4:])) == face.Index {
			attributes, _ := syscall.ParseNetlinkRouteAttr(&link)
			return slices.ContainsFunc(attributes, func(a syscall.NetlinkRouteAttr) bool { return a.Attr.Type == unix.IFLA_LINK_NETNSID })
		}
	}
	return false
}

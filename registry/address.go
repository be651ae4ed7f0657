package registry

import (
	"errors"
	"net"
	"net/netip"
	"regexp"
	"strconv"
	"strings"
)

// Address is where a host service is registered: an IP address or, for an external
// service, a host name, and a port. Addresses can be compared with ==.
type Address struct {
	ip   netip.Addr
	name string // empty if there is an ip
	port uint16
}

// hostName has a last label that is not a number, so a mistyped IP address is no name.
var hostName = regexp.MustCompile(`^([a-z0-9_][a-z0-9_-]{0,62}\.)*([a-z0-9_-]{0,62}[a-z_][a-z0-9_-]{0,62})$`)

// AddressOf gives an address as another host must write it: without a zone.
func AddressOf(addr netip.AddrPort) Address {
	return Address{ip: addr.Addr().WithZone("").Unmap(), port: addr.Port()}
}

// ParseAddress reads HOST:PORT. A name is put in lower case, and loses a final dot.
func ParseAddress(text string) (Address, error) {
	if addr, err := netip.ParseAddrPort(text); err == nil {
		return AddressOf(addr), nil
	}
	host, digits, err := net.SplitHostPort(text)
	if err != nil {
		return Address{}, errors.New("it is not HOST:PORT")
	}
	port, err := strconv.ParseUint(digits, 10, 16)
	if err != nil {
		return Address{}, errors.New("the port is not a number up to 65535")
	}
	host = strings.ToLower(strings.TrimSuffix(host, "."))
	if len(host) > 253 || !hostName.MatchString(host) {
		return Address{}, errors.New("the host is neither an IP address nor a host name")
	}
	return Address{name: host, port: uint16(port)}, nil
}

// IsValid reports whether the address has a host.
func (a Address) IsValid() bool { return a.name != "" || a.ip.IsValid() }

// Host is the name, or the IP address without brackets.
func (a Address) Host() string {
	if a.ip.IsValid() {
		return a.ip.String()
	}
	return a.name
}

// Addr is the IP address. It is not valid if the host is a name.
func (a Address) Addr() netip.Addr { return a.ip }

// Port is the port.
func (a Address) Port() uint16 { return a.port }

// AddrPort joins Addr and Port. It is not valid if the host is a name.
func (a Address) AddrPort() netip.AddrPort { return netip.AddrPortFrom(a.ip, a.port) }

// String is HOST:PORT, as Instance.HostPort writes it. It is empty without a host.
func (a Address) String() string {
	if !a.IsValid() {
		return ""
	}
	return net.JoinHostPort(a.Host(), strconv.Itoa(int(a.port)))
}

// MarshalText implements encoding.TextMarshaler.
func (a Address) MarshalText() ([]byte, error) { return []byte(a.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (a *Address) UnmarshalText(text []byte) (err error) {
	*a = Address{}
	if len(text) > 0 {
		*a, err = ParseAddress(string(text))
	}
	return err
}

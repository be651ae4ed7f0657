package sockdiag

import (
	"net"
	"net/netip"
	"slices"
	"testing"
)

func TestListenersAreThoseOfOnePort(t *testing.T) {
	listen := func(address string) netip.AddrPort {
		listener, err := net.Listen("tcp", address)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { listener.Close() })
		return listener.Addr().(*net.TCPAddr).AddrPort()
	}
	first := listen("127.0.24.1:0")
	second := netip.MustParseAddr("127.0.24.2")
	listen(netip.AddrPortFrom(second, first.Port()).String())
	listen("127.0.24.1:0")

	sockets, err := Listeners(first.Port())
	var got []netip.Addr
	for _, socket := range sockets {
		if netip.MustParsePrefix("127.0.24.0/24").Contains(socket.Local) { // other tests may have the port elsewhere
			got = append(got, socket.Local)
		}
	}
	slices.SortFunc(got, netip.Addr.Compare)
	if err != nil || !slices.Equal(got, []netip.Addr{first.Addr().Unmap(), second}) {
		t.Errorf("got %v, %v", got, err)
	}
}

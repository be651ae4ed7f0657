package listen_test

import (
	"errors"
	"net"
	"net/netip"
	"syscall"
	"testing"

	"github.com/zksidecar/zksidecar/base/listen"
	"github.com/zksidecar/zksidecar/test/zktest"
)

func freePort(t *testing.T, udp bool) listen.Port {
	return listen.Port{Name: t.Name(), Addr: netip.MustParseAddrPort(zktest.Addr(t)), UDP: udp}
}

func open(t *testing.T, ports ...listen.Port) *listen.Set {
	t.Helper()
	set := new(listen.Set)
	t.Cleanup(set.Close)
	must(t, set.Open(ports))
	return set
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func accepts(port listen.Port) bool {
	conn, err := net.Dial("tcp", port.Addr.String())
	return err == nil && conn.Close() == nil
}

func TestPortOutlivesItsServer(t *testing.T) {
	port := freePort(t, true)
	set := open(t, port)
	first, err := set.TCP(port)
	must(t, err)
	first.Close()

	for _, network := range []string{"tcp", "udp"} {
		conn, err := net.Dial(network, port.Addr.String())
		must(t, err)
		defer conn.Close()
		_, err = conn.Write([]byte("x"))
		must(t, err)
	}
	second, err := set.TCP(port)
	must(t, err)
	udp, err := set.UDP(port)
	must(t, err)
	defer udp.Close()
	set.Close()
	conn, err := second.Accept()
	must(t, err)
	conn.Close()
	_, err = udp.Read(make([]byte, 1))
	must(t, err)
	second.Close()
	if accepts(port) {
		t.Error("the port is open after its last user has closed it")
	}
}

func TestOpenBindsAllOrNone(t *testing.T) {
	kept, free, taken := freePort(t, false), freePort(t, false), freePort(t, true)
	other, err := net.ListenPacket("udp", taken.Addr.String())
	must(t, err)
	defer other.Close()
	err = open(t, kept).Open([]listen.Port{free, taken})
	if failed, ok := errors.AsType[*listen.Error](err); !ok || failed.Port != taken || !errors.Is(err, syscall.EADDRINUSE) {
		t.Errorf("got %v", err)
	}
	if !accepts(kept) || accepts(free) || accepts(taken) {
		t.Errorf("open: kept %v, free %v, taken %v", accepts(kept), accepts(free), accepts(taken))
	}
}

func TestPortMovesToAnOverlappingAddress(t *testing.T) {
	narrow := freePort(t, true)
	wide := narrow
	wide.Addr = netip.AddrPortFrom(netip.IPv4Unspecified(), narrow.Addr.Port())
	set := open(t, narrow)
	if err := set.Open([]listen.Port{narrow, wide}); err == nil {
		t.Skip("this system lets the two be open together")
	}
	for _, next := range [][]listen.Port{{wide}, {narrow}} {
		must(t, set.Open(next))
		set.Keep(next)
		if !accepts(narrow) {
			t.Errorf("%v is closed", next)
		}
		if err := new(listen.Set).Open(next); !errors.Is(err, syscall.EADDRINUSE) {
			t.Errorf("a second sidecar on %v: %v", next, err)
		}
	}
}

func TestPortZeroIsOneSocketForEachName(t *testing.T) {
	addr := netip.MustParseAddrPort("127.0.0.1:0")
	a, b := listen.Port{Name: "a", Addr: addr}, listen.Port{Name: "b", Addr: addr}
	set := open(t, a, b)
	bound := func(port listen.Port) string {
		listener, err := set.TCP(port)
		must(t, err)
		defer listener.Close()
		return listener.Addr().String()
	}
	first := bound(a)
	must(t, set.Open([]listen.Port{a, b}))
	if first != bound(a) || first == bound(b) {
		t.Errorf("a was %s and is %s, and b is %s", first, bound(a), bound(b))
	}
}

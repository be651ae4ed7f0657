package localuser

import (
	"errors"
	"io"
	"net"
	"net/netip"
	"strconv"
	"syscall"
	"testing"

	"github.com/zksidecar/zksidecar/base/sockdiag"
)

func connect(t testing.TB, listen, dial string) (client *net.TCPConn, server net.Conn) {
	t.Helper()
	listener, err := net.Listen("tcp", net.JoinHostPort(listen, "0"))
	if err != nil {
		t.Skip(err) // the host has no IPv6
	}
	defer listener.Close()
	conn, err := net.Dial("tcp", net.JoinHostPort(dial, strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	server, err = listener.Accept()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { server.Close() })
	return conn.(*net.TCPConn), server
}

func TestPeer(t *testing.T) {
	for _, addrs := range []struct{ listen, dial string }{{"127.0.0.1", "127.0.0.1"}, {"127.0.0.9", "127.0.0.9"}, {"::1", "::1"}, {"::", "127.0.0.1"}} {
		for name, c := range map[string]struct {
			act  func(*net.TCPConn) error
			ends bool
			want error
		}{
			"open":        {func(*net.TCPConn) error { return nil }, false, nil},
			"half closed": {(*net.TCPConn).CloseWrite, true, nil},
			"closed":      {(*net.TCPConn).Close, true, errClosed},
			"reset":       {func(conn *net.TCPConn) error { return errors.Join(conn.SetLinger(0), conn.Close()) }, true, errClosed},
			"relayed":     {MarkRelayed, false, ErrRelayed},
		} {
			t.Run(addrs.listen+" "+name, func(t *testing.T) {
				client, server := connect(t, addrs.listen, addrs.dial)
				if err := c.act(client); err != nil {
					t.Fatal(err)
				}
				if c.ends {
					_, _ = io.ReadAll(server)
				}
				if id, err := Peer(server); !errors.Is(err, c.want) || (err == nil && id != Self()) {
					t.Errorf("got %v, %v; want %v", id, err, c.want)
				}
				missing := func(_, _ netip.AddrPort) (sockdiag.Socket, error) { return sockdiag.Socket{}, syscall.EPROTONOSUPPORT }
				if id, err := tcpPeer(server.(*net.TCPConn), missing); !errors.Is(err, c.want) || (err == nil && id != Self()) {
					t.Errorf("without sock_diag: got %v, %v; want %v", id, err, c.want)
				}
			})
		}
	}
}

func BenchmarkPeer(b *testing.B) {
	_, server := connect(b, "127.0.0.1", "127.0.0.1")
	for b.Loop() {
		if _, err := Peer(server); err != nil {
			b.Fatal(err)
		}
	}
}

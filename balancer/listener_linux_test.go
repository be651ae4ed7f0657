package balancer_test

import (
	"context"
	"log/slog"
	"net"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/zksidecar/zksidecar/balancer"
	"github.com/zksidecar/zksidecar/discovery/catalog"
)

// In an upgrade that may yet fail, the old process still serves the socket, perhaps for a
// protocol in which the server speaks first.
func TestSocketIsUnchangedUntilRun(t *testing.T) {
	t.Parallel()
	shared, err := bind(balancer.Upstream{Listen: anyPort})
	must(t, err)
	file, err := shared.File()
	must(t, err)
	defer file.Close()
	raw, err := file.SyscallConn()
	must(t, err)
	defersAccept := func() bool {
		var seconds int
		must(t, raw.Control(func(fd uintptr) { seconds, err = unix.GetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_DEFER_ACCEPT) }))
		must(t, err)
		return seconds > 0
	}

	b := balancer.New(catalog.New(), slog.New(slog.DiscardHandler))
	must(t, b.Configure(balancer.Options{Listen: anyPort}, func(balancer.Upstream) (*net.TCPListener, error) { return shared, nil }))
	if defersAccept() {
		t.Error("Configure has changed the socket")
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	b.Run(ctx)
	if !defersAccept() {
		t.Error("Run has not made the socket wait for first bytes")
	}
}

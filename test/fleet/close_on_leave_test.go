//go:build fleet

package fleet

import (
	"errors"
	"io"
	"net"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/zksidecar/zksidecar/internal/api"
	"github.com/zksidecar/zksidecar/test/rig"
	"github.com/zksidecar/zksidecar/test/zktest"
)

func TestCloseOnLeaveEndsATunnelToADrainedInstance(t *testing.T) {
	t.Parallel()
	addr, chroot := zktest.Shared(t)
	service, port := rig.StartService(t, "127.0.0.1"), zktest.Addr(t)
	sidecar := rig.StartSidecar(t, addr+chroot, slices.Concat(rig.Fast, service.Flags("chat", "--upstream", "chat=tcp://"+port))...)
	sidecar.AwaitPhase(api.Registered)
	sidecar.AwaitInstances("chat", service.Addr)
	tunnel, err := net.Dial("tcp", port)
	if err != nil {
		t.Fatal(err)
	}
	defer tunnel.Close()
	_ = tunnel.SetDeadline(time.Now().Add(time.Minute))
	_, _ = io.WriteString(tunnel, "GET / HTTP/1.1\r\nHost: chat\r\n\r\n") // a failure shows in the read
	if _, err := tunnel.Read(make([]byte, 1)); err != nil {
		t.Fatal(err)
	}
	if result := rig.Run(t, "policy", "set", "--zk", addr+chroot, "chat", "close-on-leave=1s"); result.Status != 0 {
		t.Fatalf("%+v", result)
	}
	began := time.Now()
	sidecar.Command("drain")
	if _, err := io.Copy(io.Discard, tunnel); !errors.Is(err, syscall.ECONNRESET) || time.Since(began) < time.Second {
		t.Errorf("the tunnel ended after %v with %v", time.Since(began), err)
	}
}

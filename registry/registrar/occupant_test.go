package registrar_test

import (
	"log/slog"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/zksidecar/zksidecar/registry"
	"github.com/zksidecar/zksidecar/registry/registrar"
	"github.com/zksidecar/zksidecar/test/zktest"
)

func TestTheNodeOfADeadSidecarGoesAlthoughItsAddressIsNeverReused(t *testing.T) {
	t.Parallel()
	addr, chroot := zktest.Shared(t)
	o, log := zktest.Observe(t, addr+chroot), slog.New(slog.NewTextHandler(t.Output(), nil))
	const dead, live = registry.AddressesRoot + "/127.0.0.2:80", registry.AddressesRoot + "/127.0.0.1:80"
	const lifetime = time.Second
	began := time.Now()
	o.Put(dead+"/crashed", `{"services":["billing"]}`)

	occupants := registrar.NewOccupants(registrar.RunClient(t, addr, chroot, log), registry.DefaultLayout, log)
	occupants.SetLifetime(lifetime)
	defer occupants.Add("orders", registry.AddressOf(netip.MustParseAddrPort("127.0.0.1:80")))()
	zktest.Eventually(t, "the dead sidecar's node has gone", func() bool { return !slices.Contains(o.Children(dead), "crashed") })
	if lasted := time.Since(began); lasted < lifetime {
		t.Errorf("it lasted only %v", lasted)
	}
	zktest.Eventually(t, "the live sidecar has its node", func() bool { return len(o.Children(live)) == 1 })
}

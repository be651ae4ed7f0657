package rig

import (
	"slices"
	"testing"

	"github.com/zksidecar/zksidecar/internal/api"
	"github.com/zksidecar/zksidecar/test/zktest"
)

// Parallel makes a test parallel, and gives it the connect string of an empty registry.
func Parallel(t *testing.T) (zk string) {
	t.Parallel()
	addr, chroot := zktest.Shared(t)
	return addr + chroot
}

// StartOrders starts an instance of "orders" with its sidecar, and waits for the registration.
func StartOrders(t *testing.T, zk, ip string, flags ...string) (*Service, *Sidecar) {
	t.Helper()
	service := StartService(t, ip)
	sidecar := StartSidecar(t, zk, service.Flags("orders", slices.Concat(Fast, flags)...)...)
	sidecar.AwaitPhase(api.Registered)
	return service, sidecar
}

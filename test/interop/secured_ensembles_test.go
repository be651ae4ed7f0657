//go:build interop

package interop

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/zksidecar/zksidecar/test/rig"
	"github.com/zksidecar/zksidecar/test/zktest"
)

func TestEachEnsembleHasItsOwnCredentials(t *testing.T) {
	t.Parallel()
	home, other := withDigest(t, zktest.Options{}), withMutualTLS(t, zktest.Options{})
	entry := fmt.Sprintf("ensembles:\n- name: other\n  zk: %s\n", other.connect)
	for flag := range slices.Chunk(other.flags, 2) {
		entry += fmt.Sprintf("  %s: %s\n", strings.TrimPrefix(flag[0], "--"), flag[1])
	}
	orders := rig.StartService(t, rig.Loopback(11))
	flags := slices.Concat(rig.Fast, home.flags, []string{"--config", rig.TempFile(t, "sidecar.yaml", entry), "--register-in=other"})
	home.startSidecar(t, orders.Flags("orders", flags...)...).AwaitInstances("home.other.orders", orders.Addr)
	home.checkNodes(t, chroot)
	other.checkNodes(t, chroot)
}

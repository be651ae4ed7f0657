package e2e

import (
	"testing"

	"github.com/zksidecar/zksidecar/internal/api"
	"github.com/zksidecar/zksidecar/registry"
	"github.com/zksidecar/zksidecar/test/rig"
	"github.com/zksidecar/zksidecar/test/zktest"
)

func TestTLSUnderAnotherCuratorRootShutsNobodyOut(t *testing.T) {
	connect := rig.Parallel(t)
	start := func(root, port, protocol string) *rig.Sidecar {
		s := rig.StartSidecar(t, connect, "--service=orders", "--format=curator", "--check=exec:true", "--rise=1",
			"--curator-root="+root, "--port="+port, "--protocol="+protocol)
		s.AwaitPhase(api.Registered)
		return s
	}
	start("/production", "443", "https")
	history := registry.Layout{Dubbo: registry.DefaultLayout.Dubbo, Curator: "/production"}.TLSHistory("orders")
	zktest.Eventually(t, "the history is written", func() bool {
		return rig.Run(t, "node", "get", "--zk", connect, history).Status == 0
	})
	start("/staging", "80", "http").AwaitInstances("orders", "127.0.0.1:80")
}

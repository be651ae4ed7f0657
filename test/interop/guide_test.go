//go:build interop

package interop

import (
	"testing"

	"github.com/zksidecar/zksidecar/test/guide"
	"github.com/zksidecar/zksidecar/test/rig"
)

func TestGuideDubboFromPHP(t *testing.T) {
	rig.OnOwnHost(t, func(t *testing.T) {
		reader := guide.NewFleetReader(t)
		java := &fleet{t: t, module: "dubbo3", zk: guide.ZooKeeper}
		awaitReady(java.start("OrdersProvider", "orders-app", []string{"protocol.name=dubbo", "protocol.port=20880", "provider.warmup=0"}))
		reader.Follow("docs/guides/dubbo-from-php.md")
	})
}

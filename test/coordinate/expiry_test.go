package coordinate

import (
	"slices"
	"strings"
	"testing"

	"github.com/zksidecar/zksidecar/test/rig"
	"github.com/zksidecar/zksidecar/test/zktest"
)

func TestTheServerRemovesTTLAndContainerNodes(t *testing.T) {
	t.Parallel()
	zk := zktest.Start(t, zktest.Options{JVMFlags: []string{"-Dznode.container.checkIntervalMs=100"}}).ConnectString()
	for _, line := range []string{
		"create /n", "create --ttl=1h /n/lasting", "create --ttl=500ms /n/brief",
		"create --container /n/full", "create /n/full/a", "create --container /n/emptied", "create /n/emptied/a", "rm /n/emptied/a",
	} {
		rig.Output(t, rig.Binary(t), append([]string{"node"}, strings.Fields(line+" --zk "+zk)...)...)
	}
	observer := zktest.Observe(t, zk)
	zktest.Eventually(t, "only two are left", func() bool { return slices.Equal(observer.Children("/n"), []string{"full", "lasting"}) })
}

//go:build machines

package machines

import (
	"fmt"
	"testing"
)

var hasToolsImage bool

// toolsImage names an image with BusyBox, zksidecar and orders on its PATH, and no entry point.
func toolsImage(t *testing.T) string {
	t.Helper()
	if !hasToolsImage {
		sh(t, fmt.Sprintf(`
			rm -rf /opt/tools; mkdir -p /opt/tools/bin /opt/tools/tmp; cd /opt/tools
			ln %s %s bin; cp /bin/busybox bin; bin/busybox --install bin
			tar -c . | docker import - tools`, install(t, "cmd/zksidecar"), install(t, "examples/orders")))
		hasToolsImage = true
	}
	return "tools"
}

// startContainer is `docker run --detach`. The container is removed when the test
// ends, and its log is shown if that has failed.
func startContainer(t *testing.T, name, args string) {
	t.Helper()
	onCleanup(t, fmt.Sprintf("docker logs --tail 40 %[1]s; docker rm --force --volumes %[1]s", name))
	sh(t, fmt.Sprintf("docker run --detach --name %s %s", name, args))
}

// newNetwork makes a user network, which lasts until the test ends.
func newNetwork(t *testing.T, name, subnet string) {
	t.Helper()
	onCleanup(t, "docker network rm "+name)
	sh(t, fmt.Sprintf("docker network create --subnet %s %s", subnet, name))
}

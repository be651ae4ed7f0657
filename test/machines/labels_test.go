//go:build machines

package machines

import (
	"testing"

	"github.com/zksidecar/zksidecar/test/rig"
)

// startCaller runs a sidecar beside the guest, and returns the URL of its balancer.
func startCaller(t *testing.T, zk *registry) string {
	proxy := outsideIP + ":8054"
	rig.StartSidecar(t, zk.connect, "--proxy", proxy)
	return "http://" + proxy
}

func TestContainersAreRegisteredFromTheirLabels(t *testing.T) {
	zk := newRegistry(t)
	app := " --stop-timeout 1 --label zksidecar.service=orders --label zksidecar.check=/health " + toolsImage(t) + " orders"
	startContainer(t, "published", "--publish 8080 --restart always"+app)
	onCleanup(t, "journalctl --unit labels --lines 60 --output cat; systemctl kill --signal KILL labels; systemctl reset-failed labels")
	sh(t, "systemd-run --unit labels --property DynamicUser=yes --property SupplementaryGroups=docker "+
		install(t, "cmd/zksidecar")+" run --docker --dns off --dns-forward off --session-timeout 40s --check-timeout 1m --zk "+zk.connect)
	published := func() string {
		return guestIP + ":" + sh(t, "docker port published 8080 | sed -n 's/^0.0.0.0://p'")
	}
	first := published()
	zk.awaitInstances("orders", first)

	withoutFailures(t, startCaller(t, zk)+"/orders/", func() {
		sh(t, "systemctl restart labels; "+install(t, "cmd/zksidecar")+" ready --wait 2m")
	})

	// Both are on the host's network, and name a port there. The second names that of another container.
	onHost := "--network host --stop-timeout 1 --label zksidecar.service=billing --label zksidecar.port="
	startContainer(t, "honest", onHost+"8085 "+toolsImage(t)+" orders -listen :8085")
	startContainer(t, "wrong", onHost+"8085 --label zksidecar.service=shop "+toolsImage(t)+" sleep 1000")
	zk.awaitInstances("billing", guestIP+":8085")
	awaitReply(t, "http://127.0.0.1:8055/v1/status", "port 8085 belongs to another program")

	// Its checks would never take it out, so only Docker's events can.
	newNetwork(t, "labels", "172.30.9.0/24")
	startContainer(t, "inner", "--network labels --ip 172.30.9.10 --label zksidecar.port=8080 --label zksidecar.fall=100000 "+
		"--health-cmd 'test ! -e /tmp/sick' --health-interval 2s --health-retries 1"+app)
	zk.awaitInstances("orders", first, "172.30.9.10:8080")
	sh(t, "docker exec inner touch /tmp/sick")
	zk.awaitInstances("orders", first)
	sh(t, "docker exec inner rm /tmp/sick")
	zk.awaitInstances("orders", first, "172.30.9.10:8080")
	sh(t, "docker pause inner")
	zk.awaitInstances("orders", first)
	sh(t, "docker unpause inner")
	zk.awaitInstances("orders", first, "172.30.9.10:8080")
	sh(t, "docker stop inner")
	zk.awaitInstances("orders", first)

	sh(t, "systemctl restart docker")
	zk.awaitInstances("orders", published())
	awaitReply(t, "http://127.0.0.1:8054/orders/", "orders at")
}

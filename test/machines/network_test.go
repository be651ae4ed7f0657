//go:build machines

package machines

import "testing"

func TestContainerFollowsItsAddress(t *testing.T) {
	zk := newRegistry(t)
	newNetwork(t, "first", "172.30.1.0/24")
	startContainer(t, "orders", "--network first --ip 172.30.1.10 "+toolsImage(t)+
		" zksidecar run --zk "+zk.connect+" --service orders --port 8080 --check /health -- orders")
	zk.awaitInstances("orders", "172.30.1.10:8080")

	sh(t, "docker network disconnect first orders; docker network connect --ip 172.30.1.20 first orders")
	zk.awaitInstances("orders", "172.30.1.20:8080")
	awaitReply(t, "http://172.30.1.20:8080/", "orders at 172.30.1.20:8080")
	wantText(t, sh(t, "docker inspect --format '{{.State.Status}}' orders"), "running")
}

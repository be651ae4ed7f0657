//go:build machines

package machines

import "testing"

func TestContainerRegistersItsOwnAddress(t *testing.T) {
	zk := newRegistry(t)
	newNetwork(t, "first", "172.30.1.0/24")
	startContainer(t, "orders", "--network first --ip 172.30.1.10 "+toolsImage(t)+
		" zksidecar run --zk "+zk.connect+" --service orders --port 8080 --check /health -- orders")
	zk.awaitInstances("orders", "172.30.1.10:8080")
	awaitReply(t, "http://172.30.1.10:8080/", "orders at")
	awaitOutput(t, "docker exec orders zksidecar status", "172.30.1.10:8080")
}

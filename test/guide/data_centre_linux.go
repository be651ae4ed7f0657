package guide

import (
	"os"
	"runtime"
	"strconv"
	"syscall"

	"github.com/zksidecar/zksidecar/test/rig"
	"github.com/zksidecar/zksidecar/test/zktest"
)

// AddDataCentre moves hosts to a second network, which has its own ensemble, zk2. The only way there
// is the interface wan of the host "router".
func (r *Reader) AddDataCentre(hosts ...string) {
	t := r.t
	rig.Output(t, "ip", "-batch", rig.TempFile(t, "commands", `
link add bridge1 up arp off type bridge
link add wan up master bridge0 type veth peer name wan1
link set wan1 up master bridge1
`))
	for _, name := range hosts {
		r.host(name)
		rig.Output(t, "ip", "link", "set", name, "master", "bridge1")
	}
	r.hosts["router"] = startHost(t, "", r.env)
	known, err := os.ReadFile("/etc/hosts")
	must(t, err)
	rig.ReplaceFile(t, "/etc/hosts", string(known)+"10.0.0.6 zk2\n")

	server := zktest.Start(t, zktest.Options{}).ConnectString()
	// Only the relay's port is in zk2's namespace. The thread that opens it ends with its goroutine.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	outside, done := syscall.Gettid(), make(chan struct{})
	go func() {
		defer close(done)
		runtime.LockOSThread()
		must(t, syscall.Unshare(syscall.CLONE_NEWNET))
		rig.Output(t, "ip", "link", "add", "eth0", "up", "type", "veth", "peer", "name", "zk2", "netns", strconv.Itoa(outside))
		rig.Output(t, "ip", "address", "add", "10.0.0.6/24", "dev", "eth0")
		zktest.NewRelayAt(t, "10.0.0.6:2181", server)
	}()
	<-done
	rig.Output(t, "ip", "link", "set", "zk2", "up", "master", "bridge1")
}

package discovery

import (
	"fmt"
	"strings"
	"testing"

	"github.com/zksidecar/zksidecar/test/zktest"
)

func TestAReconnectListsNoUnchangedService(t *testing.T) {
	const services, nameSize, cuts = 4, 60_000, 4
	x := prepare(t)
	for n := range services {
		x.Put(fmt.Sprintf("/dubbo/s%d/providers/%s", n, strings.Repeat("x", nameSize)), "")
	}
	x.Put(provider("127.0.0.1", ""), "")
	x.start("*")
	zktest.Eventually(t, "all are read", func() bool { return len(x.catalog.Snapshots()) == services+1 })
	before, want := x.relay.Traffic().ReplyBytes, "1"
	for n := 2; n < 2+cuts; n++ {
		x.relay.Cut()
		x.Put(provider(fmt.Sprint("127.0.0.", n), ""), "")
		want += fmt.Sprint(" ", n)
		x.await("orders", want)
	}
	if got := x.relay.Traffic().ReplyBytes - before; got >= nameSize {
		t.Errorf("the reconnects cost %d bytes", got)
	}
}

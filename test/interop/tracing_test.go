//go:build interop

package interop

import (
	"net/http"
	"strconv"
	"testing"

	"github.com/zksidecar/zksidecar/test/rig"
	"github.com/zksidecar/zksidecar/test/zktest"
)

func TestDubbosTracingReadsTheContextOfAJSONCall(t *testing.T) {
	t.Parallel()
	const trace, parent = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
	zk := zktest.Start(t, zktest.Options{}).ConnectString()
	f, peers := &fleet{t: t, module: "tracing", zk: zk}, map[string]*javaPeer{}
	for _, protocol := range []string{"dubbo", "tri"} {
		peers[protocol] = f.start("TracedProvider", protocol, []string{
			"protocol.name=" + protocol, "protocol.port=" + strconv.Itoa(zktest.Port(t)), "provider.group=by" + protocol, "provider.timeout=60000", byInterface,
		})
	}
	sidecar := rig.StartSidecar(t, zk)
	for protocol, peer := range peers {
		awaitReady(peer)
		caller := jsonCaller("http://" + sidecar.Proxy + "/by" + protocol + ".com.example.TracedProvider$Traced")
		zktest.Eventually(t, protocol+" answers", func() bool { return caller.call("parent", "[]", "").status == http.StatusOK })
		header := http.Header{"Traceparent": {"00-" + trace + "-" + parent + "-01"}, "Tracestate": {"a=1"}}
		caller.checkWith(t, header, jsonCase{method: "parent", arguments: "[]", want: strconv.Quote(trace + " " + parent + " {a=1}")})
	}
}

//go:build operate

package operate

import (
	"encoding/json"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/zksidecar/zksidecar/test/rig"
	"github.com/zksidecar/zksidecar/test/zktest"
)

// collector is the program in the folder of that name, which `make operate` builds.
type collector struct {
	*rig.Process
	url string
}

func newCollector(t *testing.T) collector {
	addr := zktest.Addr(t)
	return collector{rig.NewProcess(t, zktest.NeedProgram(t, "otlp-collector"), "http", addr), "http://" + addr}
}

type span struct {
	Name, Kind, Status, Trace, ID, Parent string
	Attributes, Resource                  map[string]string
}

// await returns the span that is the child of another.
func (c collector) await(t *testing.T, parent string) (child span) {
	t.Helper()
	zktest.Eventually(t, "the collector has a child of "+parent, func() bool {
		for line := range strings.Lines(c.Output()) {
			child = span{}
			if json.Unmarshal([]byte(line), &child) == nil && child.Parent == parent {
				return true
			}
		}
		return false
	})
	return child
}

const traceID = "4bf92f3577b34da6a3ce929d0e0e4736"

// startTraced starts a sidecar, and an instance of "orders" that answers with the trace headers that it gets.
func startTraced(t *testing.T, env []string, flags ...string) *rig.Sidecar {
	zk := rig.Parallel(t)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header()["Got"] = slices.Concat(r.Header["Traceparent"], r.Header["B3"], r.Header["Baggage"])
	}))
	t.Cleanup(server.Close)
	orders := rig.FakeInstance{Addr: server.Listener.Addr().String()}
	orders.Register(zktest.Observe(t, zk), "orders", "")
	s := rig.NewSidecar(t, zk, flags...)
	s.Env = append(s.Env, env...)
	s.Start()
	s.AwaitInstances("orders", orders.Addr)
	return s
}

// callAs returns the ID of the parent that the instance is given.
func callAs(t *testing.T, s *rig.Sidecar, parent string) string {
	t.Helper()
	req, _ := http.NewRequest(http.MethodGet, "http://"+s.Proxy+"/orders/a?token=secret", nil)
	req.Header.Set("Traceparent", "00-"+traceID+"-"+parent+"-01")
	req.Header.Set("X-Request-Id", "not UTF-8: \xff")
	res, err := rig.Client.Do(req)
	if err != nil || res.StatusCode != http.StatusOK {
		t.Fatal(res, err)
	}
	res.Body.Close()
	return strings.Split(res.Header.Get("Got"), "-")[2]
}

func TestSpansReachACollectorThatStartsLate(t *testing.T) {
	c := newCollector(t)
	env := []string{"OTEL_BSP_SCHEDULE_DELAY=20", "OTEL_RESOURCE_ATTRIBUTES=team=shop", "OTEL_EXPORTER_OTLP_COMPRESSION=gzip"}
	s := startTraced(t, env, "--config", rig.TempFile(t, "settings.yaml", "otlp: "+c.url))
	callAs(t, s, "00000000000000a0")
	s.AwaitOutput("the collector does not take spans")
	c.Start()
	c.AwaitOutput("listening")
	for parent, change := range map[string]string{"00000000000000a1": "reload", "00000000000000a2": "upgrade"} {
		if result := s.Command(change); result.Status != 0 {
			t.Fatalf("%+v", result)
		}
		given := callAs(t, s, parent)
		request := c.await(t, parent)
		try := c.await(t, request.ID)
		if request.Trace != traceID || request.Kind != "Server" || try.Kind != "Client" || try.ID != given || try.Attributes["http.response.status_code"] != "200" ||
			try.Resource["service.name"] != "zksidecar" || try.Resource["team"] != "shop" || strings.Contains(c.Output(), "secret") {
			t.Errorf("after %s, the instance's parent is %s:\n%+v\n%+v", change, given, request, try)
		}
	}
}

func TestTheVariablesAloneTurnTracesOnAndAStopSendsTheLastSpans(t *testing.T) {
	c := newCollector(t)
	c.Start()
	c.AwaitOutput("listening")
	s := startTraced(t, []string{"OTEL_EXPORTER_OTLP_ENDPOINT=" + c.url, "OTEL_SERVICE_NAME=edge", "OTEL_BSP_SCHEDULE_DELAY=600000"})
	callAs(t, s, "00000000000000b0")
	s.Stop()
	if got := c.await(t, "00000000000000b0"); got.Resource["service.name"] != "edge" {
		t.Errorf("%+v", got)
	}
}

func TestSpansGoByEachProtocol(t *testing.T) {
	t.Parallel()
	authority := rig.Issue(t, "authority", nil)
	id := rig.Issue(t, "collector", authority)
	for _, way := range []string{"http https", "grpc http", "grpc https"} {
		t.Run(way, func(t *testing.T) {
			protocol, scheme, _ := strings.Cut(way, " ")
			addr := zktest.Addr(t)
			args := []string{zktest.NeedProgram(t, "otlp-collector"), protocol, addr}
			env := []string{"OTEL_EXPORTER_OTLP_ENDPOINT=" + scheme + "://" + addr, "OTEL_BSP_SCHEDULE_DELAY=20"}
			if scheme == "https" {
				args, env = append(args, id.CertFile, id.KeyFile), append(env, "OTEL_EXPORTER_OTLP_CERTIFICATE="+authority.CertFile)
			}
			if protocol == "grpc" {
				env = append(env, "OTEL_EXPORTER_OTLP_PROTOCOL=grpc")
			}
			c := collector{Process: rig.NewProcess(t, args...)}
			c.Start()
			c.AwaitOutput("listening")
			callAs(t, startTraced(t, env), "00000000000000e0")
			c.await(t, "00000000000000e0")
		})
	}
}

func TestTheVariablesChooseTheHeaders(t *testing.T) {
	c := newCollector(t)
	c.Start()
	c.AwaitOutput("listening")
	// The protocol is that of the variables' endpoint, and not of --otlp.
	env := []string{"OTEL_PROPAGATORS=b3,baggage", "OTEL_EXPORTER_OTLP_PROTOCOL=grpc", "OTEL_BSP_SCHEDULE_DELAY=20"}
	s := startTraced(t, env, "--config", rig.TempFile(t, "settings.yaml", "otlp: "+c.url))
	if result := s.Command("reload"); result.Status != 0 {
		t.Fatalf("%+v", result)
	}
	req, _ := http.NewRequest(http.MethodGet, "http://"+s.Proxy+"/orders/", nil)
	req.Header = http.Header{"B3": {traceID + "-00000000000000f0-1"}, "Baggage": {"a=1"}}
	res, err := rig.Client.Do(req)
	if err != nil {
		t.Fatal(err)
	}
	res.Body.Close()
	try := c.await(t, c.await(t, "00000000000000f0").ID)
	if got := strings.Join(res.Header["Got"], " "); got != traceID+"-"+try.ID+"-1 a=1" {
		t.Errorf("the instance got %q for the try %s", got, try.ID)
	}
}

func TestVariablesThatTurnTracesOff(t *testing.T) {
	t.Parallel()
	for _, variable := range []string{"OTEL_SDK_DISABLED=true", "OTEL_TRACES_EXPORTER=none"} {
		t.Run(variable, func(t *testing.T) {
			s := startTraced(t, []string{"OTEL_EXPORTER_OTLP_ENDPOINT=http://" + zktest.Addr(t), variable})
			if got := callAs(t, s, "00000000000000c0"); got != "00000000000000c0" {
				t.Errorf("the instance's parent is %s", got)
			}
		})
	}
}

func TestACollectorThatHangsCostsNoRequest(t *testing.T) {
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { silent.Close() })
	for _, protocol := range []string{"http/protobuf", "grpc"} {
		t.Run(protocol, func(t *testing.T) {
			s := startTraced(t, []string{
				"OTEL_EXPORTER_OTLP_ENDPOINT=http://" + silent.Addr().String(), "OTEL_EXPORTER_OTLP_PROTOCOL=" + protocol,
				"OTEL_BSP_MAX_QUEUE_SIZE=10", "OTEL_BSP_MAX_EXPORT_BATCH_SIZE=5", "OTEL_BSP_EXPORT_TIMEOUT=600000", "OTEL_EXPORTER_OTLP_TIMEOUT=600000",
			})
			for range 100 {
				callAs(t, s, "00000000000000d0")
			}
			if status := s.Stop(); status != 0 || !strings.Contains(s.Output(), "the last spans were not sent") {
				t.Errorf("exit status %d", status)
			}
		})
	}
}

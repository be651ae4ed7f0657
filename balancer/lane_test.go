package balancer_test

import (
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"testing"

	"github.com/zksidecar/zksidecar/balancer"
	"github.com/zksidecar/zksidecar/base/hessian"
	"github.com/zksidecar/zksidecar/discovery/catalog"
	"github.com/zksidecar/zksidecar/registry"
	"github.com/zksidecar/zksidecar/test/zktest"
)

func inLane(lane string, e catalog.Endpoint) catalog.Endpoint {
	e.DubboTag = lane
	return e
}

// publishLanes publishes a normal, a blue and a green instance. Each answers with its lane, and with the headers that may name one.
func (r *rig) publishLanes(t *testing.T, protocol string) {
	var all []catalog.Endpoint
	for _, lane := range []string{"", "blue", "green"} {
		b := serveH2C(t, func(w http.ResponseWriter, r *http.Request) {
			fmt.Fprint(w, lane+":")
			for _, name := range []string{"X-Lane", "X_Lane", "X-Env", "Dubbo.tag", "Dubbo-Tag", "Baggage", "Tri-Header-Convert", "Dubbo-Attachments"} {
				if values := r.Header.Values(name); values != nil {
					fmt.Fprintf(w, " %s=%s", name, strings.Join(values, "|"))
				}
			}
		})
		b.Protocol = protocol
		all = append(all, inLane(lane, b.Endpoint))
	}
	r.publish("orders", all...)
}

func (r *rig) expectLanes(t *testing.T, answers map[string]string) {
	t.Helper()
	for header, want := range answers {
		if got := r.dial().send("GET / HTTP/1.1\nHost: orders.zk.local\n" + header + "\n\n").reply(); got.body != want {
			t.Errorf("%q gives %d %q, want %q", header, got.status, got.body, want)
		}
	}
}

func TestARequestNamesItsLane(t *testing.T) {
	t.Parallel()
	r := start(t, func(o *balancer.Options) { o.AccessLog = slog.Default() })
	r.publishLanes(t, registry.H2C)
	const blue = "blue: X-Lane=blue Baggage=lane=blue"
	r.expectLanes(t, map[string]string{
		"A: b":                             ":",
		"X-Lane:":                          ": X-Lane=",
		"Baggage: plane=blue, a=lane":      ": Baggage=plane=blue, a=lane",
		"Baggage: lane=blue%0D%0AA:%20b":   ": Baggage=lane=blue%0D%0AA:%20b",
		"x-lane: blue":                     blue,
		"X-Lane: blue\nConnection: X-Lane": blue,
		"dubbo.tag: blue":                  blue,
		"Baggage: a=1, lane = %62lue;p=2\nBaggage: b=2":                    blue + ",a=1|b=2",
		"Baggage: lane=green\ndubbo.tag: green\nX-Lane: blue\nX-Lane: red": blue,
		"X-Lane: red, x=y":                     ": X-Lane=red, x=y Baggage=lane=red%2C%20x%3Dy",
		"Baggage: lane=green\ndubbo.tag: blue": blue,
		"X-Lane: BLUE":                         ": X-Lane=BLUE Baggage=lane=BLUE",
	})
	zktest.Eventually(t, "the log has the lane", func() bool { return strings.Contains(r.logged.String(), `"lane":"blue"`) })
	r.publishLanes(t, registry.Triple)
	r.expectLanes(t, map[string]string{"X-Lane: blue\ndubbo.tag: green": "blue: X-Lane=blue Dubbo.tag=blue Baggage=lane=blue"})
}

func TestTheSidecarsLaneSettings(t *testing.T) {
	t.Parallel()
	r := start(t, func(o *balancer.Options) { o.Lane, o.LaneHeader = "blue", "X-Env" })
	r.catalog.SetLane("blue")
	r.publishLanes(t, registry.H2C)
	r.expectLanes(t, map[string]string{
		"X-Lane: green": "blue: X-Lane=green X-Env=blue Baggage=lane=blue",
		"X-Env: green":  "green: X-Env=green Baggage=lane=green",
		"X-Env: red":    ": X-Env=red Baggage=lane=red",
	})
	r.reconfigure(func(o *balancer.Options) { o.IgnoreLanes = true })
	r.expectLanes(t, map[string]string{"X-Env: green": "blue: X-Env=blue Baggage=lane=blue"})

	r.reconfigure(func(o *balancer.Options) { o.Lane, o.LaneHeader = "", "" })
	r.catalog.SetLane("")
	r.expectLanes(t, map[string]string{
		"X-Lane: blue\nx_lane: blue\nDubbo.Tag: blue\ndubbo-tag: blue\nBaggage: lane=blue": ":",
		`tri-header-convert: {"a":"dubbo%2Etag"}`:                                          ":",
		`tri-header-convert: {'a':'dubbo.tag'}`:                                            ":",
		"Dubbo-Attachments: a=1, dubbo.tag =blue\nDubbo-Attachments: b=2":                  ": Dubbo-Attachments=b=2",
		`tri-header-convert: {"a":"A"}`:                                                    `: Tri-Header-Convert={"a":"A"}`,
		"Baggage: a=1,lane=blue, lane =green,b=2":                                          ": Baggage=a=1,b=2",
	})
}

func TestACallHasItsLaneAsAnAttachment(t *testing.T) {
	t.Parallel()
	r := start(t)
	provider := func(lane string) catalog.Endpoint {
		return inLane(lane, serveDubbo(t, func(c providerCall) providerReply {
			return returning(hessian.String(lane + ":" + hessian.Text(hessian.Field(c.attachments, "dubbo.tag")) + hessian.Text(hessian.Field(c.attachments, "x-lane"))))
		}).Endpoint)
	}
	r.publish("orders", provider(""), provider("blue"))
	r.callWith().is(t, 200, "\":\"\n")
	r.callWith("X-Lane: blue").is(t, 200, "\"blue:blue\"\n")
	r.callWith("Baggage: lane=red").is(t, 200, "\":red\"\n")
	r.reconfigure(func(o *balancer.Options) { o.IgnoreLanes = true })
	r.callWith("X-Lane: blue", attachmentsHeader+`: {"x-lane":"blue"}`).is(t, 200, "\":\"\n")
}

func TestALaneComesBeforeTheFallback(t *testing.T) {
	t.Parallel()
	r, e := start(t), numbered(t, 3)
	r.publishUnder("orders", "fallback=b", listing(inLane("blue", e[0])))
	r.publish("b", e[1], inLane("green", e[2]))
	r.expectLanes(t, map[string]string{"X-Lane: blue": "0", "A: b": "1", "X-Lane: green": "2"})
}

func TestACallPassesItsLaneOnInBaggage(t *testing.T) {
	t.Parallel()
	r := start(t)
	r.publish("orders", serveDubbo(t, func(c providerCall) providerReply {
		return returning(hessian.String(hessian.Text(hessian.Field(c.attachments, "baggage"))))
	}).Endpoint)
	expect := func(want string, lines ...string) {
		t.Helper()
		r.callWith(lines...).is(t, 200, `"`+want+"\"\n")
	}
	expect("")
	expect("a=1", "Baggage: a=1", "Baggage: b=\u00e9")
	expect("lane=blue", "X-Lane: blue")
	expect("lane=blue,a=1,b=2", "Baggage: a=1,lane=blue", "Baggage: b=2")
	expect("lane=blue,b=2", "X-Lane: blue", "Baggage: a=1", attachmentsHeader+`: {"Baggage":"lane=red,b=2"}`)
	r.reconfigure(func(o *balancer.Options) { o.IgnoreLanes = true })
	expect("a=1", "Baggage: a=1,lane=blue")
	expect("b=2", attachmentsHeader+`: {"baggage":"lane=red,b=2"}`)
}

func TestAClientWhoseLaneIsIgnoredCannotSelectOne(t *testing.T) {
	t.Parallel()
	r, e := start(t), numbered(t, 2)
	e[0].Zone, e[1].Zone = "west", "west"
	r.publish("orders", e[0], inLane("blue", e[1]))
	r.publishUnder("replica", "fallback=orders", listing())
	r.get("/blue.orders/").is(t, 200, "1")
	r.reconfigure(func(o *balancer.Options) { o.IgnoreLanes = true })
	r.get("/west.orders/").is(t, 200, "0")
	for _, request := range []string{
		"GET /blue.orders/ HTTP/1.1\nHost: localhost", "GET / HTTP/1.1\nHost: west.blue.orders.zk.local", "GET /blue.replica/ HTTP/1.1\nHost: localhost",
		"CONNECT blue.orders.zk.local:80 HTTP/1.1\nHost: blue.orders.zk.local:80",
	} {
		r.dial().send(request+"\n\n").reply().isProxyError(t, 503, "no-instances", "blue")
	}
}

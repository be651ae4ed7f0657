package balancer_test

import (
	"net/http"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/zksidecar/zksidecar/discovery/catalog"
	"github.com/zksidecar/zksidecar/registry"
	"github.com/zksidecar/zksidecar/registry/format"
	"github.com/zksidecar/zksidecar/registry/routing"
)

// publishWithRule gives the service "orders" one rule of that key.
func (r *rig) publishWithRule(key, text string, endpoints ...catalog.Endpoint) {
	rule, err := format.ParseRoutingRule(routing.Source{Path: "/dubbo/config/dubbo/" + key, Text: text})
	must(r.t, err)
	r.catalog.Publish("orders", catalog.Listing{Endpoints: listOf(endpoints...), Rules: []routing.Node{{Name: key, Rule: rule}}})
}

func namedProvider(t *testing.T, name string) catalog.Endpoint {
	e := serveDubbo(t, returningName(name)).Endpoint
	e.Meta = map[string]string{"name": name}
	return e
}

func (r *rig) callWithAttachments(target, arguments, attachments string) reply {
	req, err := http.NewRequest(http.MethodPost, r.url(target), strings.NewReader(arguments))
	must(r.t, err)
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("X-Dubbo-Attachments", attachments)
	return replyOf(r.client.Do(req))
}

func TestRulesSeeAJSONCall(t *testing.T) {
	t.Parallel()
	r := start(t)
	r.publishWithRule("orders::.condition-router", `
configVersion: v3.0
conditions:
- method = name => name = a
- arguments[0] = 1~100,4294967297,tom,null,true => name = a
- attachments[userId] = 7 => name = a
- arguments[0] = refused => false
- => name = b`, namedProvider(t, "a"), namedProvider(t, "b"))
	for range 10 {
		r.call("/orders/name", "[101]").is(t, 200, "\"a\"\n")
		for _, arguments := range []string{`[7]`, `["7"]`, `["4294967297"]`, `["t\u006fm"]`, `[null]`, `[true]`} {
			r.call("/orders/add", arguments).is(t, 200, "\"a\"\n")
		}
		for _, arguments := range []string{`[101]`, `[]`, `[101,7]`, `[["tom"]]`, `[{"tom":7}]`, `[false]`} {
			r.call("/orders/add", arguments).is(t, 200, "\"b\"\n")
		}
		r.callWithAttachments("/orders/add", "[101]", `{"userId":"7"}`).is(t, 200, "\"a\"\n")
		r.callWithAttachments("/orders/add", "[101]", `{"userid":"7"}`).is(t, 200, "\"b\"\n")
	}
	r.call("/orders/add", `["refused"]`).isProxyError(t, 503, "no-instances", "arguments[0] = refused => false")
}

func TestRulesMayLeaveAProviderOnlyForACall(t *testing.T) {
	t.Parallel()
	r := start(t)
	endpoints := listOf(namedProvider(t, "a"), namedProvider(t, "b"))
	var nodes []routing.Node
	for _, text := range []string{"conditions: ['method = name => name = b', '=> name = a']", "force: true\nconditions: ['=> name = b']"} {
		rule, err := format.ParseRoutingRule(routing.Source{Path: "/orders::.condition-router", Text: text})
		must(t, err)
		nodes = append(nodes, routing.Node{Rule: rule})
	}
	r.catalog.Publish("orders", catalog.Listing{Endpoints: endpoints, Rules: nodes})
	r.call("/orders/name", "[]").is(t, 200, "\"b\"\n")
	r.call("/orders/add", "[]").isProxyError(t, 503, "no-instances", "is left out")
	r.get("/orders/").isProxyError(t, 503, "no-instances", "is left out")
}

func TestNoRuleOrLaneSendsACallToAnotherGroup(t *testing.T) {
	t.Parallel()
	r := start(t)
	plain, eu := namedProvider(t, "plain"), namedProvider(t, "eu")
	eu.Group = "eu"
	r.publishWithRule("orders::.condition-router", "conditions: ['=> false']", plain, eu)
	r.call("/orders/name", "[]").isProxyError(t, 503, "no-instances", "=> false")
	r.call("/eu.orders/name", "[]").is(t, 200, "\"eu\"\n")

	eu.DubboTag = "blue"
	r.catalog.SetLane("blue")
	r.publish("orders", plain, eu)
	for range 20 {
		r.call("/orders/name", "[]").is(t, 200, "\"plain\"\n")
	}
	r.call("/eu.orders/name", "[]").is(t, 200, "\"eu\"\n")
	r.callWithAttachments("/orders/name", "[]", `{"dubbo.force.tag":"true"}`).isProxyError(t, 503, "no-instances", "not in lane blue")
}

func TestRulesSeeAGRPCCall(t *testing.T) {
	t.Parallel()
	for _, protocol := range []string{registry.GRPC, registry.Triple} {
		r := start(t)
		var endpoints []catalog.Endpoint
		for _, name := range []string{"a", "b"} {
			_, e := serveGRPC(t, handling(func(grpc.ServerStream) error { return status.Error(codes.NotFound, name) }))
			e.Protocol, e.Meta = protocol, map[string]string{"name": name}
			endpoints = append(endpoints, e)
		}
		r.publishWithRule("orders::.condition-router", `
configVersion: v3.0
conditions:
- method = Find* => name = a
- attachments[userId] = 7 => name = a
- method = Delete => false
- arguments[0] != tom => false
- => name = b`, endpoints...)
		conn := r.dialGRPC()
		for _, c := range []struct{ method, user, want string }{
			{"FindAll", "8", "desc = a"}, {"Add", "7", "desc = a"}, {"Add", "8", "desc = b"}, {"Delete", "8", "method = Delete => false"},
		} {
			for range 10 {
				err := conn.Invoke(metadata.AppendToOutgoingContext(t.Context(), "userId", c.user), "/shop.Orders/"+c.method, new(grpc_health_v1.HealthCheckRequest), new(grpc_health_v1.HealthCheckRequest))
				if err == nil || !strings.HasSuffix(err.Error(), c.want) {
					t.Fatalf("%s %+v: %v", protocol, c, err)
				}
			}
		}
	}
}

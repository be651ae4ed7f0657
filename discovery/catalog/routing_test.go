package catalog

import (
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"testing"

	"github.com/zksidecar/zksidecar/registry"
	"github.com/zksidecar/zksidecar/registry/format"
	"github.com/zksidecar/zksidecar/registry/routing"
)

func TestLanes(t *testing.T) {
	type in = registry.Instance
	c := New()
	c.Publish("orders", Listing{Endpoints: []*Endpoint{
		endpoint(1, in{Version: "1"}), endpoint(2, in{Tags: []string{"canary"}}),
		endpoint(3, in{DubboTag: "blue", Version: "2"}), endpoint(4, in{DubboTag: "gray"}), endpoint(5, in{DubboTag: "gray", Tags: []string{"canary"}}),
	}})
	// To a Java consumer, each group is a service of its own.
	c.Publish("stock", Listing{Endpoints: []*Endpoint{
		endpoint(1, in{Protocol: "dubbo", Group: "eu"}), endpoint(2, in{Protocol: "dubbo", Group: "eu", DubboTag: "blue"}), endpoint(3, in{Protocol: "dubbo", Group: "us"}),
	}})
	for _, x := range []struct{ own, lane, name, want string }{
		{"", "", "orders", "1 2"}, {"", "blue", "orders", "3"}, {"", "Blue", "orders", "1 2"}, {"", "red", "orders", "1 2"},
		{"", "canary", "orders", "1 2"}, {"", "blue|eu", "orders", "1 2"},
		{"", "gray", "canary.orders", "5"}, {"", "blue", "canary.orders", "2"}, {"", "", "v2.orders", ""}, {"", "blue", "v2.orders", "3"},
		{"", "", "gray.orders", "4 5"}, {"", "blue", "gray.orders", "4 5"}, {"", "gray", "leader.orders", "4"}, {"", "gray", "all.orders", "4 5"},
		{"blue", "", "orders", "3"}, {"blue", "gray", "orders", "4 5"}, {"blue", "red", "orders", "1 2"}, {"red", "", "orders", "1 2"},
		{"", "blue", "stock", "2 3"}, {"", "blue", "us.stock", "3"},
	} {
		c.SetLane(x.own)
		named, err := c.Peek(x.name)
		if err != nil {
			t.Fatal(err)
		}
		req := Request{Lane: x.lane}
		got := named.For(req)
		if numbers(got) != x.want || got.All != named.All || got.DNSName != named.DNSName {
			t.Errorf("%+v: got %q", x, numbers(got))
		}
		if named.For(Request{Lane: "gray"}).For(req) != got || got.For(Request{}) != named {
			t.Errorf("%+v: the result depends on an earlier request", x)
		}
		if allocs := testing.AllocsPerRun(10, func() { named.For(req) }); allocs > 0 {
			t.Errorf("%+v: %v allocations", x, allocs)
		}
	}
}

func TestMadeUpLanesAreNotRemembered(t *testing.T) {
	c := New()
	c.Publish("orders", Listing{Endpoints: []*Endpoint{endpoint(1, registry.Instance{}), endpoint(2, registry.Instance{DubboTag: "blue"})}})
	c.Publish("plain", Listing{Endpoints: []*Endpoint{endpoint(1, registry.Instance{})}})
	snap := c.Snapshot("orders")
	for i := range 2 * maxRouted {
		for _, lane := range []string{fmt.Sprint("lane", i), fmt.Sprint("blue|", i)} {
			if snap.Plain().For(Request{Lane: lane}) != snap.Plain() {
				t.Fatalf("%s has a selection of its own", lane)
			}
		}
	}
	if n := len(snap.router.routed); n > 1 || c.Snapshot("plain").router != nil {
		t.Errorf("%d selections are kept, or a service without lanes has a router", n)
	}
}

func ruleNode(t testing.TB, key, text string) routing.Node {
	rule, err := format.ParseRoutingRule(routing.Source{Path: "/" + key, Text: text})
	if err != nil {
		t.Fatal(err)
	}
	return routing.Node{Name: key, Rule: rule}
}

// bitsCall is a call whose arguments are the bits of a number.
type bitsCall int

func (bitsCall) Method() string                   { return "m" }
func (bitsCall) Attachment(string) (string, bool) { return "", false }
func (b bitsCall) Argument(i int) (string, bool)  { return strconv.Itoa(int(b) >> i & 1), true }

func TestCallsThatAreNotRememberedAreStillRouted(t *testing.T) {
	const size = 12
	listing, rule := Listing{}, "force: true\nconditions:\n"
	for i := range size {
		listing.Endpoints = append(listing.Endpoints, endpoint(i+1, registry.Instance{}))
		rule += fmt.Sprintf("- arguments[%d] = 0 => host != 127.0.0.%d\n", i, i+1)
	}
	listing.Rules = []routing.Node{ruleNode(t, "orders::.condition-router", rule)}
	c := New()
	c.Publish("orders", listing)
	snap := c.Snapshot("orders")
	for call := range bitsCall(1 << size) {
		var got bitsCall
		for _, e := range snap.Plain().For(Request{Call: call}).Endpoints {
			got |= 1 << (e.Addr.Addr().As4()[3] - 1)
		}
		if got != call {
			t.Fatalf("%b goes to %b", call, got)
		}
	}
	if n := len(snap.router.routed); n != maxRouted {
		t.Errorf("%d selections are kept", n)
	}
}

func TestALastResortObeysTheRules(t *testing.T) {
	c := New()
	http := registry.Instance{Protocol: registry.HTTP}
	c.Publish("orders", Listing{
		LastResorts: []*Endpoint{endpoint(1, http), endpoint(2, http)},
		Rules:       []routing.Node{ruleNode(t, "orders.tag-router", "tags: [{name: gray, addresses: [127.0.0.2]}]")},
	})
	if plain, gray := numbers(c.LastResort("orders", Request{})), numbers(c.LastResort("orders", Request{Lane: "gray"})); plain != "1" || gray != "2" {
		t.Errorf("got %s without a lane, and %s in it", plain, gray)
	}
}

// BenchmarkRouting gives what lanes and rules add to the first request after a change, and to each later one.
func BenchmarkRouting(b *testing.B) {
	for _, kind := range []string{"plain", "lane", "rules"} {
		var listing Listing
		for i := range 3000 {
			listing.Endpoints = append(listing.Endpoints, endpoint(i+1, registry.Instance{Weight: 100, Meta: registry.Meta{"env": "prod"}}))
		}
		if kind != "plain" {
			listing.Endpoints[7].DubboTag = "blue"
		}
		if kind == "rules" {
			listing.Rules = []routing.Node{
				ruleNode(b, "orders.tag-router", "tags: [{name: gray, addresses: [127.0.0.2]}]"),
				ruleNode(b, "orders::.condition-router", "conditions: ['=> env = prod', 'method = find* => host != 127.0.0.1']"),
			}
		}
		c := New()
		b.Run(kind+"/change", func(b *testing.B) {
			for b.Loop() {
				c.Publish("orders", listing)
				c.Snapshot("orders")
			}
		})
		b.Run(kind+"/request", func(b *testing.B) {
			plain := c.Snapshot("orders").Plain()
			for b.Loop() {
				plain.For(Request{Lane: "blue", Call: bitsCall(0)})
			}
		})
	}
}

func TestTheCallersRuleEmptiesOnlyServicesThatItIsMeantFor(t *testing.T) {
	for _, x := range []struct{ protocol, application, condition, want string }{
		{registry.Dubbo, "shop", "host != 10.0.0.1 =>", ""},
		{registry.Triple, "shop", "=> region = eu", ""},
		{registry.TCP, "", "host != 10.0.0.1 =>", "1 2"},
		{registry.HTTP, "shop", "=> region = eu", "1 2"},
		{registry.HTTP, "shop", "interface != stock => false", "1 2"},
		{registry.HTTP, "shop", "interface = orders => false", ""},
		{registry.HTTP, "web", "=> region = eu", ""},
		{registry.HTTP, "shop", "=> region != us", "2"},
	} {
		c := New()
		c.SetCallerParams(map[string]string{"application": "web", "host": "10.0.0.2"})
		in := registry.Instance{Protocol: x.protocol, Application: x.application}
		inUS := in
		inUS.Meta = registry.Meta{"region": "us"}
		rule := ruleNode(t, "web.condition-router", "force: true\nconditions: ['"+x.condition+"']")
		c.Publish("orders", Listing{Endpoints: []*Endpoint{endpoint(1, inUS), endpoint(2, in)}, Rules: []routing.Node{rule}})
		if got := numbers(c.Snapshot("orders").Plain()); got != x.want {
			t.Errorf("%+v: got %q", x, got)
		}
	}
}

func TestNoEnsemblesRuleIsLostInSilence(t *testing.T) {
	gray := func(host string) routing.Node {
		return ruleNode(t, "orders.tag-router", "tags: [{name: gray, addresses: [127.0.0."+host+"]}]")
	}
	without := func(host string) routing.Node {
		return ruleNode(t, "orders::.condition-router", "conditions: ['=> host != 127.0.0."+host+"']")
	}
	asURL := func(host string) routing.Node {
		node := ruleNode(t, "routers/"+url.QueryEscape("route://0.0.0.0/orders?router=condition&rule="+url.QueryEscape("=> host != 127.0.0."+host)), "")
		node.Name = node.Rule.Name()
		return node
	}
	for i, x := range []struct {
		home, other routing.Node
		want        string
		problems    int
	}{
		{gray("1"), gray("2"), "3", 0},
		{asURL("1"), asURL("2"), "3", 0},
		{without("1"), without("1"), "2 3", 0},
		{without("1"), without("2"), "2 3", 1},
		{routing.Node{Name: without("2").Name, Problem: "cannot be read"}, without("2"), "1 3", 1},
	} {
		rules := mergeTwo(Listing{Rules: []routing.Node{x.home}}, Listing{Rules: []routing.Node{x.other}}, Listing{}).Rules
		c := New()
		c.Publish("orders", Listing{Endpoints: listingOf(1, 2, 3).Endpoints, Rules: rules})
		problems := slices.DeleteFunc(slices.Clone(rules), func(n routing.Node) bool { return n.Problem == "" })
		if got := numbers(c.Snapshot("orders").Plain()); got != x.want || len(problems) != x.problems {
			t.Errorf("case %d: got %q and %v", i, got, problems)
		}
	}
}

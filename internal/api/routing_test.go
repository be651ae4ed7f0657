package api

import (
	"fmt"
	"net/netip"
	"net/url"
	"strings"
	"testing"

	"github.com/zksidecar/zksidecar/discovery/catalog"
	"github.com/zksidecar/zksidecar/registry/format"
	"github.com/zksidecar/zksidecar/registry/routing"
)

func TestWhatARuleCannotSeeIsNamed(t *testing.T) {
	keys := func(n int) (params string) {
		for i := range n {
			params += fmt.Sprintf("a%d=1&", i)
		}
		return params
	}
	const onBuild, hidden = "conditions: ['=> build != x']", `tests "build" of 10.0.0.1:80`
	long := "build=" + strings.Repeat("x", 2000)
	for _, c := range []struct{ params, key, text, problem, inForce string }{
		{"build=1&password=x", "orders::.condition-router", onBuild, "", "build"},
		{"password=x&other" + long, "orders::.condition-router", onBuild, "", "build"},
		{"build=mysql://tom:hunter2@db", "orders::.condition-router", onBuild, hidden, "build"},
		{keys(64) + "build=1", "orders::.condition-router", onBuild, hidden, "build"},
		{keys(200) + "build=1", "orders::.condition-router", onBuild, hidden, "build"},
		{long, "orders.tag-router", "configVersion: v3.0\ntags: [{name: a, match: [{key: build, value: {prefix: x}}]}]", hidden, "lane a"},
		{"", "orders.tag-router", "tags: [{name: a, addresses: ['gray-1.example:80']}]", `"gray-1.example:80"`, "lane a"},
		{"", "orders.tag-router", "tags: [{name: a, addresses: ['10.*.0.1-9:80', 'fd00:0:0:0:0:0:0:10-1f', '*']}]", "", "lane a"},
		{"", "orders::.condition-router", "conditions: ['arguments[0] = 1 => false']", "", "no object, list or gRPC message"},
	} {
		in, err := format.ParseProvider(url.QueryEscape("dubbo://10.0.0.1:80/orders?" + c.params))
		rule, ruleErr := format.ParseRoutingRule(routing.Source{Path: "/" + c.key, Text: c.text})
		if err != nil || ruleErr != nil {
			t.Fatal(err, ruleErr)
		}
		services := catalog.New()
		services.Publish("orders", catalog.Listing{
			Endpoints: []*catalog.Endpoint{{Instance: in, Addr: netip.MustParseAddrPort("10.0.0.1:80")}}, Rules: []routing.Node{{Name: c.key, Rule: rule}},
		})
		f := NewFollowed(services.Snapshot("orders"))
		problems := f.NotObeyed()
		if (len(problems) > 0) != (c.problem != "") || !strings.Contains(fmt.Sprint(problems), c.problem) || !strings.Contains(f.RoutingRules[0].InForce, c.inForce) {
			t.Errorf("%.40s, %s: got %+v", c.params, c.text, f.RoutingRules)
		}
	}
}

package format

import (
	"fmt"
	"net/netip"
	"net/url"
	"strings"
	"testing"

	"github.com/zksidecar/zksidecar/registry"
	"github.com/zksidecar/zksidecar/registry/routing"
)

// test/interop compares the meaning of rules with Dubbo's. These are the rules that it cannot have.

func routingSource(key, text string) routing.Source {
	if strings.Contains(key, "://") {
		return routing.Source{Path: "/dubbo/orders/routers/" + url.QueryEscape(key)}
	}
	return routing.Source{Path: "/dubbo/config/dubbo/" + key, Text: text}
}

func TestRoutingRulesThatAreNotObeyed(t *testing.T) {
	const tag, condition = "shop.tag-router", "orders::.condition-router"
	match := func(key, value string) string {
		return fmt.Sprintf("configVersion: v3.0\ntags: [{name: a, match: [{key: %s, value: {%s}}]}]", key, value)
	}
	for _, c := range []struct{ key, text, want string }{
		{tag, "tags: hunter2", "is not a Dubbo rule"},
		{tag, "tags: []\ntags: []", "repeats a key"},
		{tag, "tags: [{addresses: [10.0.0.1]}]", "has no name"},
		{tag, "#" + strings.Repeat("x", maxRuleSize), "larger than 256 KiB"},
		{tag, "tags: [{name: a, addresses: [" + strings.Repeat("10.*.0.1,", maxRoutingCost) + "]}]", "more than 500"},
		{tag, match("env", "regex: '(?!hunter2)'"), "RE2"},
		{tag, match("env", "regex: '"+strings.Repeat("[a-z]{900}", 3)+"'"), "more than 500"},
		{tag, match("env", "regex: '"+strings.Repeat("[a-z]{900}", 20_000)+"'"), "more than 500"},
		{tag, match("token", "exact: hunter2"), `tests "token" of a provider`},
		{condition, "force: true", "no list of conditions"},
		{condition, "conditions: ['host == hunter2 => a = b']", "condition 1 does not have the form"},
		{condition, "conditions: ['=> a = b', '']", "condition 2 is empty"},
		{condition, "conditions: ['=> pid = 7']", `tests "pid"`},
		{condition, "conditions: [" + strings.Repeat("a=b=>c=d,", maxRoutingCost) + "]", "more than 500"},
		{condition, "configVersion: v3.1\nconditions: [{from: {match: a=b}}]", "after v3.0"},
		{"orders::.affinity-router", "affinityAware: {key: region}", `"affinity" rule`},
		{"script://0.0.0.0/orders?category=routers&rule=hunter2", "", `"script" rule`},
		{"route://0.0.0.0/orders?category=routers&rule=a", "", "lacks router=condition"},
		{"condition://0.0.0.0/orders?rule=a", "", "lacks category=routers"},
		{"condition://0.0.0.0/orders?category=routers&rule=%zz", "", "bad % escape"},
	} {
		if _, err := ParseRoutingRule(routingSource(c.key, c.text)); err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s %.80q: got %v, want %s", c.key, c.text, err, c.want)
		}
	}
	for key, text := range map[string]string{tag: "", "shop.script-router": "enabled: off\nscript: x", "script://0.0.0.0/orders?enabled=false": ""} {
		if rule, err := ParseRoutingRule(routingSource(key, text)); err != nil || rule.HasEffect() {
			t.Errorf("%s: %+v, %v", key, rule, err)
		}
	}
}

// chosenBy gives the hosts that one rule leaves for a request without a lane.
func chosenBy(rule *routing.Rule, hosts ...string) (chosen []string) {
	var instances []routing.Instance
	for _, host := range hosts {
		in := &registry.Instance{Host: host, Port: 80, Application: "shop"}
		instances = append(instances, routing.Instance{Instance: in, Addr: netip.AddrPortFrom(netip.MustParseAddr(host), 80), Service: "orders"})
	}
	for i, why := range routing.NewRouter(instances, []routing.Node{{Rule: rule}}, routing.Caller{}).Choose(instances, routing.Request{}, nil) {
		if why == "" {
			chosen = append(chosen, hosts[i])
		}
	}
	return chosen
}

func TestRoutingRulesWithLongListsAndIPv6(t *testing.T) {
	var many []string
	for i := range 5000 {
		many = append(many, fmt.Sprintf("10.1.%d.%d", i>>8, i&255))
	}
	list := strings.Join(many, ",")
	for _, c := range []struct{ key, text, want string }{
		{"shop.tag-router", "tags: [{name: a, addresses: [" + list + "]}]", "[10.0.0.1 fd00::1 fd00::1a]"},
		{"orders::zksidecar.condition-router", "force: yes\nconditions: ['=> host = " + list + "']", "[10.1.3.7]"},
		{"shop.tag-router", "tags: [{name: a, addresses: ['[fd00::1]:80', '[fd00::1a]:81']}]", "[10.0.0.1 10.1.3.7 fd00::1a]"},
		{"shop.tag-router", "tags: [{name: a, addresses: ['fd00:0:0:0:0:0:0:10-1f']}]", "[10.0.0.1 10.1.3.7 fd00::1]"},
		{"shop.tag-router", "tags: [{name: a, addresses: ['fd00::/8', '']}]", "[10.0.0.1 10.1.3.7]"},
	} {
		rule, err := ParseRoutingRule(routingSource(c.key, c.text))
		if got := fmt.Sprint(chosenBy(rule, "10.0.0.1", "10.1.3.7", "fd00::1", "fd00::1a")); err != nil || got != c.want {
			t.Errorf("%.80s: got %s, %v; want %s", c.text, got, err, c.want)
		}
	}
}

func TestAConditionOnASecretIsNotShown(t *testing.T) {
	rule, err := ParseRoutingRule(routingSource("orders::.condition-router", "conditions: ['attachments[apiKey] = hunter2 => env = a']"))
	if err != nil || rule.Conditions[0].Text != "condition 1" {
		t.Errorf("%+v, %v", rule.Conditions[0], err)
	}
}

func FuzzRoutingRule(f *testing.F) {
	f.Add("shop.tag-router", "configVersion: v3.0\ntags: [{name: a, addresses: ['10.*.0.1-9:80']}, {name: b, match: [{key: env, value: {regex: a+}}]}]")
	f.Add("orders::.condition-router", "force: true\nconditions: ['arguments[0] = 1~9 & host != a => host = $host,10.* & port = ~80']")
	f.Add("route://0.0.0.0/orders?router=condition&priority=1&rule=a%3Db", "")
	f.Fuzz(func(t *testing.T, key, text string) {
		rule, err := ParseRoutingRule(routingSource(key, text))
		if err != nil {
			return
		}
		if len(chosenBy(rule, "10.0.0.1", "fd00::1")) < 2 && !rule.HasEffect() {
			t.Error("a rule without tags or conditions has left out an instance")
		}
	})
}

func TestRoutingRulesAsDubboAdminWritesThem(t *testing.T) {
	const all, store = "[10.0.0.1 10.0.0.2]", "!!org.apache.dubbo.admin.model."
	for _, c := range []struct{ key, text, want string }{
		{"shop.tag-router", "enabled: true\nforce: false\nkey: shop\npriority: 0\nruntime: false\ntags:\n- addresses:\n  - 10.0.0.2:80\n  name: gray\n", "[10.0.0.1]"},
		{"shop.tag-router", store + "store.TagRoute\r\nconfigVersion: null\r\ntags:\r\n- " + store + "domain.Tag\r\n  addresses: ['10.0.0.2:80']\r\n  match: null\r\n  name: gray\r\n", "[10.0.0.1]"},
		{"shop.tag-router", "configVersion: v3.0\ntags:\n- addresses: null\n  name: gray\n  match:\n  - key: host\n    value: {exact: null, prefix: 10.0.0.2, empty: null}\n", "[10.0.0.1]"},
		{"orders::.condition-router", store + "store.RoutingRule\r\nblackWhiteList: null\r\nconditions:\r\n- => host != 10.0.0.2\r\nscope: service\r\n", "[10.0.0.1]"},
		// The last address of an access list has been removed.
		{"orders::.condition-router", "conditions: []\nenabled: true\n", all},
		// The copy for Dubbo 2.6 stays when the rule is switched off, and may refuse where the rule does not.
		{"route://0.0.0.0/orders?category=routers&compatible_config=true&enabled=true&force=true&router=condition&rule=+%3D%3E+false", "", all},
	} {
		rule, err := ParseRoutingRule(routingSource(c.key, c.text))
		if got := fmt.Sprint(chosenBy(rule, "10.0.0.1", "10.0.0.2")); err != nil || got != c.want {
			t.Errorf("%s %q: got %s, %v; want %s", c.key, c.text, got, err, c.want)
		}
	}
}

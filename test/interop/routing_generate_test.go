//go:build interop

package interop

import (
	"fmt"
	"math/rand/v2"
	"net/url"
	"slices"
	"strings"

	"github.com/zksidecar/zksidecar/registry"
)

const routed = "com.example.Routes$Routed"

// routingCase is one version of the service, with its providers, rules and caller.
type routingCase struct {
	*rand.Rand
	// isDubbo3 leaves out what only Dubbo 2.7 has, and otherwise what only Dubbo 3 has.
	isDubbo3               bool
	version, group, ownTag string
	providers              int
	// nodes has the data by path.
	nodes map[string]string
}

var (
	laneNames     = []string{"gray", "blue", "gray|eu"}
	providerHosts = []string{"10.0.0.1", "10.0.0.2", "10.0.0.13", "10.0.1.1", "10.0.1.2", "10.2.0.1"}
)

func (c *routingCase) one(choices ...string) string { return choices[c.IntN(len(choices))] }

// oneFor3 also chooses among those that only Dubbo 3 knows.
func (c *routingCase) oneFor3(both []string, onlyDubbo3 ...string) string {
	if c.isDubbo3 {
		both = slices.Concat(both, onlyDubbo3)
	}
	return c.one(both...)
}

func (c *routingCase) some(most int, separator string, next func() string) string {
	parts := make([]string, 1+c.IntN(most))
	for i := range parts {
		parts[i] = next()
	}
	return strings.Join(parts, separator)
}

func newRoutingCase(seed uint64, isDubbo3 bool) *routingCase {
	c := &routingCase{Rand: rand.New(rand.NewPCG(seed, 28)), isDubbo3: isDubbo3, version: fmt.Sprint(seed), nodes: map[string]string{}}
	c.group, c.ownTag = c.one("", "", "eu"), c.one("", "", "", "gray", "blue")
	application := "shop" + c.version
	for _, i := range c.Perm(len(providerHosts))[:3+c.IntN(4)] {
		c.addProvider(providerHosts[i], application, c.group)
	}
	// The other group has a rule too, which is not for ours.
	c.addProvider("10.9.0.1", "other"+c.version, "us")
	c.nodes[configNode(routed+":"+c.version+":us.condition-router")] = c.conditionRule()
	c.nodes[configNode("other"+c.version+".tag-router")] = c.tagRule()

	c.nodes[configNode("caller.condition-router")] = "enabled: false\nconditions: ['=> false']\n"
	for _, key := range []string{routed + ":" + c.version + ":" + c.group, application, "caller"} {
		if c.IntN(5) < 2 {
			c.nodes[configNode(key+".condition-router")] = c.conditionRule()
		}
	}
	c.nodes[configNode("caller.condition-router")] += "# " + c.mark()
	if c.IntN(3) > 0 {
		c.nodes[configNode(application+".tag-router")] = c.tagRule()
	}
	if !isDubbo3 {
		priorities := []string{"", "-1", "5", "100", "120", "140", "145", "150", "200"}
		for _, i := range c.Perm(len(priorities))[:c.IntN(3)] { // Dubbo has no order for two of one priority
			c.addRouter(priorities[i])
		}
	}
	return c
}

func (c *routingCase) mark() string { return "case-" + c.version + "." }

func configNode(key string) string { return layout.ConfigDir() + "/" + key }

// query leaves out the pairs without a value.
func query(separator string, pairs ...string) string {
	return strings.Join(slices.DeleteFunc(pairs, func(pair string) bool { return strings.HasSuffix(pair, "=") }), separator)
}

func (c *routingCase) addProvider(host, application, group string) {
	c.providers++
	c.nodes[layout.Providers(routed)+"/"+registry.JavaEscape(fmt.Sprintf("dubbo://%s:%s/%s?%s", host, c.one("20880", "20881"), routed, query("&",
		"application="+application, "interface="+routed, "side=provider", "version="+c.version, "group="+group, "methods=find,findAll,save",
		"dubbo.tag="+c.one("", "", "", "", "gray", "blue"), "env="+c.one("", "prod", "prod", "pre", "pre-2"), "site="+c.one("", "hz", "sh"),
		"rack="+c.one("", "1", "7", "20"), "zone="+c.one("", "a", "b"))))] = ""
}

func (c *routingCase) addRouter(priority string) {
	c.nodes[layout.Routers(routed)+"/"+registry.JavaEscape(fmt.Sprintf("%s://0.0.0.0/%s?%s", c.one("route", "condition"), routed, query("&",
		"category=routers", "dynamic=false", "router=condition", "version="+c.version, "group="+c.one(c.group, c.group, c.group, "us"), "priority="+priority,
		"force="+c.one("", "false", "true"), "enabled="+c.one("", "true", "true", "false"), "rule="+url.QueryEscape(c.condition()))))] = ""
}

func (c *routingCase) header() string {
	text := c.one("", "", "enabled: true\n", "enabled: true\n", "enabled: true\n", "enabled: false\n") +
		c.one("", "force: false\n", "force: false\n", "force: true\n") + c.one("", "priority: 1\n", "priority: 500\n") + c.one("", "runtime: true\n", "runtime: false\n")
	if c.isDubbo3 {
		return "configVersion: v3.0\n" + text
	}
	return text
}

func (c *routingCase) conditionRule() string {
	return c.header() + "conditions:\n" + c.some(3, "", func() string { return "  - '" + c.condition() + "'\n" })
}

func (c *routingCase) condition() string {
	when := c.some(2, " & ", c.whenTerm)
	then := c.some(2, c.one(" & ", "&"), c.thenTerm)
	return c.one(when+" => "+then, when+" => "+then, when+"=>"+then, "=> "+then, "true => "+then, then, c.whenTerm()+" & "+when+c.one(" =>", " => false"))
}

func (c *routingCase) term(key string, both []string, onlyDubbo3 ...string) string {
	value := func() string { return c.oneFor3(both, onlyDubbo3...) }
	text := key + c.one(" = ", " = ", "=", " != ") + c.some(2, c.one(",", ", "), value)
	if c.IntN(10) == 0 {
		text += " & " + key + " != " + value()
	}
	return text
}

func (c *routingCase) whenTerm() string {
	switch key := c.oneFor3([]string{"method", "method", "host", "application", "region", "missing", "arguments[0]", "arguments[1]", "group", "dubbo.tag", "interface"}, "attachments[user]", "attachments[a.b]"); key {
	case "method":
		return c.term(c.one(key, "methods"), []string{"find", "find*", "save", "*All", "f*d", "*"})
	case "host":
		return c.term(c.one(key, "consumer.host"), []string{hostIP, "192.0.*", "10.*", "192.0.2.9"})
	case "arguments[0]", "arguments[1]", "attachments[user]", "attachments[a.b]":
		return c.term(key, []string{"7", "150", "-3", "tom", "t*", "true", "*"}, "1~100", "~7", "100~", "8~5000000000")
	default:
		return c.term(key, []string{"caller", "call*", "hz", "sh", "eu", "gray", "com.example.*", "*"})
	}
}

func (c *routingCase) thenTerm() string {
	switch key := c.oneFor3([]string{"host", "host", "port", "address", "env", "env", "site", "rack", "zone", "dubbo.tag", "protocol", "missing"}, "application"); key {
	case "host":
		return c.term(c.one(key, "provider.host"), append([]string{"10.0.0.*", "10.0.*.1", "*.2", "$host"}, providerHosts...))
	case "port", "address":
		return c.term(key, []string{"20880", "*1", "*:20880", "10.0.0.1:*"}, "20881~30000")
	case "rack":
		return c.term(key, []string{"1", "2*"}, "1~7", "~1", "7~")
	case "env":
		return c.term(key, []string{"prod", "pre", "pre*", "*"})
	default:
		return c.term(key, []string{"$region", "$missing", "sh", "a", "gray", "dubbo", "shop*", "*"})
	}
}

func (c *routingCase) tagRule() string {
	text := c.header() + "tags:\n"
	for _, name := range laneNames {
		switch kind := c.oneFor3([]string{"addresses", "addresses", "none"}, "match", "match"); {
		case kind == "addresses":
			text += fmt.Sprintf("  - name: %s\n    addresses: [%s]\n", name, c.some(2, ", ", c.address))
		case kind == "match":
			text += fmt.Sprintf("  - name: %s\n    match:\n%s", name, c.some(2, "", c.paramMatch))
		case !c.isDubbo3:
			// Beside a rule that does not name their dubbo.tag, 2.7 sends providers the calls without a tag. Dubbo 3 and we do not.
			text += fmt.Sprintf("  - name: %s\n", name)
		}
	}
	return text
}

func (c *routingCase) address() string {
	host := c.one(providerHosts...)
	return `"` + c.one(host, host, host+":20880", host+":20881", host+":20880", "10.0.1.*", "10.0.0.2-20:20880", "10.2.0.0/16", "0.0.0.0:20881", "10.7.7.7", "10.0.*") + `"`
}

func (c *routingCase) paramMatch() string {
	return fmt.Sprintf("      - key: %s\n        value: {%s}\n", c.one("env", "env", "site", "zone", "dubbo.tag", "application"),
		c.one("exact: pre", "exact: hz", "exact: gray", "prefix: pre", "prefix: shop", `regex: 'p\w+'`, "regex: 'r|a|sh'", "wildcard: '*'", "wildcard: 'pre*'", "empty: ''", "noempty: ''"))
}

// routedCall is a call of com.example.Routes.Routed.
type routedCall struct {
	method      string
	arguments   []string
	attachments map[string]string
}

func (c *routingCase) call() routedCall {
	call := routedCall{method: c.one("find", "findAll", "save"), attachments: map[string]string{}}
	switch call.method {
	case "find":
		call.arguments = []string{c.one("7", "150", "-3", "4294967297")}
	case "save":
		call.arguments = []string{c.one("tom", "ann", "50"), "true"}
	}
	for _, pair := range [][2]string{
		{"dubbo.tag", c.oneFor3([]string{"", "", "gray", "blue", "red"}, "gray|eu", "gray|eu|x", "blue|x")},
		{"dubbo.force.tag", c.one("", "", "", "true")}, {"user", c.one("", "7", "tom")}, {"a.b", c.one("", "7")},
	} {
		if pair[1] != "" {
			call.attachments[pair[0]] = pair[1]
		}
	}
	return call
}

func (c routedCall) Method() string { return c.method }

func (c routedCall) Argument(i int) (string, bool) {
	if i >= len(c.arguments) {
		return "", false
	}
	return c.arguments[i], true
}

func (c routedCall) Attachment(key string) (string, bool) {
	value, found := c.attachments[key]
	return value, found
}

// String is a line for com.example.Routes.
func (c routedCall) String() string {
	line := c.method + " " + append(slices.Clone(c.arguments), "-")[0]
	for key, value := range c.attachments {
		line += " " + key + "=" + value
	}
	return line
}

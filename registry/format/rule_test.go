package format

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/zksidecar/zksidecar/registry"
)

// outcome is what rules make of an instance, in a form that tables can hold.
func outcome(in registry.Instance) string {
	if in.Disabled {
		return "disabled"
	}
	return fmt.Sprint(in.Weight)
}

func TestOverrides(t *testing.T) {
	in := plain(registry.Dubbo, func(in *registry.Instance) { in.Application = "orders" })
	for urls, want := range map[string]string{
		"10.0.0.1:80/a?disabled=true":                                "disabled",
		"10.0.0.1:80/a?disabled=true&enabled=false":                  "100",
		"10.0.0.1:81/a?disabled=true":                                "100",
		"10.0.0.2:80/a?disabled=true":                                "100",
		"10.0.0.1/a?disabled=true":                                   "100", // a consumer's address
		"0.0.0.0/a?weight=5":                                         "5",
		"0.0.0.0:80/a?weight=0":                                      "0",
		"0.0.0.0/a?timeout=5":                                        "100",
		"0.0.0.0/a?weight=5&side=consumer":                           "100",
		"0.0.0.0/a?weight=5&application=orders":                      "5",
		"0.0.0.0/a?weight=5&application=shop":                        "100",
		"0.0.0.0/a?weight=5&group=eu":                                "100",
		"0.0.0.0/a?weight=5&version=2":                               "100",
		"0.0.0.0/a?weight=5&group=*&version=*":                       "5",
		"0.0.0.0/a?weight=5&group=zksidecar":                         "5",
		"0.0.0.0/a?weight=5&~application=orders":                     "5",
		"0.0.0.0/a?weight=5&~owner=ann":                              "100",
		"10.0.0.1:80/a?weight=7 0.0.0.0/a?weight=5&priority=9":       "7",
		"0.0.0.0/a?weight=7&priority=2 0.0.0.0/a?weight=5":           "7",
		"0.0.0.0/a?weight=7 0.0.0.0/a?weight=5":                      "5",
		"10.0.0.1:80/a?disabled=false 0.0.0.0/a?disabled=true":       "100",
		"10.0.0.1:80/a?disabled=true 10.0.0.1:80/a?disabled=false":   "disabled",
		"10.0.0.1:80/a?weight=7 0.0.0.0/a?disabled=true&priority=-1": "disabled",
	} {
		rules, err := parseOverrides(strings.Fields("override://" + strings.ReplaceAll(urls, " ", " override://")))
		if got := outcome(registry.ApplyRules(in, rules)); err != nil || got != want {
			t.Errorf("%s: got %s, %v; want %s", urls, got, err, want)
		}
	}
}

func TestRulesGiveOneResultInAnyOrder(t *testing.T) {
	anyURL := rapid.StringMatching(`override://(0\.0\.0\.0|10\.0\.0\.1:80)/a\?(&weight=\d)?(&disabled=(true|false))?(&priority=[01])?`)
	rapid.Check(t, func(t *rapid.T) {
		rules, err := parseOverrides(rapid.SliceOf(anyURL).Draw(t, "urls"))
		if err != nil {
			t.Fatal(err)
		}
		shuffled := rapid.Permutation(rules).Draw(t, "order")
		if diff := cmp.Diff(registry.ApplyRules(plain(registry.Dubbo), rules), registry.ApplyRules(plain(registry.Dubbo), shuffled)); diff != "" {
			t.Fatal(diff)
		}
	})
}

var (
	targetService = registry.Service{Name: "orders", Protocol: registry.HTTP, Weight: 100, Meta: []registry.Param{{Key: "version", Value: "2"}, {Key: "zone", Value: "eu-1"}}}
	targetAddr    = registry.AddressOf(netip.MustParseAddrPort("10.0.0.1:80"))
)

// The interop suite holds the common cases against real providers.
var configCases = map[string]string{
	"":          "100",
	"127.0.0.1": "error", // what Curator puts in a node that was given no data
	"{":         "error",
	`["override://10.0.0.1:80/orders?weight=5&version=2"]`:                                                     "5",
	"\ufeffkey: orders:2\r\nconfigs:\r\n- side: provider\r\n  parameters:\r\n    disabled: 'true'\r\n":         "disabled",
	header + "configs: [{side: provider, parameters: {weight: heavy}}]":                                        "error",
	header + "configs: [{side: consumer, parameters: {weight: 5}}]":                                            "100",
	header + "configs: [{side: provider, parameters: {weight: 5}}, {side: provider, parameters: {weight: 7}}]": "7",
	"{key: '*', enabled: false, configs: [{side: provider, parameters: {weight: 5}}]}":                         "100",
	"{scope: application, key: shop, configs: [{side: provider, parameters: {weight: 5}}]}":                    "100",

	weightFor("addresses: ['10.0.0.2:80', '10.0.0.1:80']"):                            "5",
	weightFor("addresses: ['10.0.0.1:81', 'not: one']"):                               "100",
	weightFor("addresses: [10.0.0.1]"):                                                "5",
	weightFor("providerAddresses: ['0.0.0.0:*']"):                                     "5",
	weightFor("providerAddresses: [10.0.0.2]"):                                        "100",
	weightFor("applications: [shop]"):                                                 "100",
	"scope: application\nkey: orders\n" + configs("services: ['orders:2']"):           "5",
	"scope: application\nkey: orders\n" + configs("services: ['zksidecar/orders:2']"): "5",
	"scope: application\nkey: orders\n" + configs("services: [orders]"):               "100",
	weightFor("type: weight, enabled: true"):                                          "5",
	weightFor("type: weight, enabled: false"):                                         "100",

	"key: zksidecar/orders:2\n" + configs(""): "5",
	"key: '*'\n" + configs(""):                "5",
	"key: orders\n" + configs(""):             "100",
	"key: billing:2\n" + configs(""):          "100",
	"key: eu/orders:2\n" + configs(""):        "100",
	configs(""):                               "error",
	header + "configs: [{side: provider}]":    "error",

	"configVersion: v2.7\nkey: orders:2\n" + configs("match: {address: {exact: 10.0.0.2}}"): "5",
	"key: orders:2\n" + configs("match: {address: {exact: 10.0.0.2}}"):                      "5",
	"key: orders:2\nconfigs: [{side: provider, parameters: {weight: 5, ~zone: eu-1}}]":      "5",
	"key: orders:2\nconfigs: [{side: provider, parameters: {weight: 5, ~zone: eu-2}}]":      "100",
	header + "configs: [{side: provider, parameters: {weight: 5, ~zone: eu-2}}]":            "5",

	weightFor("match: {address: {cird: 10.0.0.0/24}}"):                  "5",
	weightFor("match: {address: {cird: 10.0.1.0/24}}"):                  "100",
	weightFor("match: {address: {wildcard: '10.*.1'}}"):                 "5",
	weightFor("match: {providerAddress: {exact: '10.0.0.1:81'}}"):       "100",
	weightFor("match: {app: {oneof: [{exact: a}, {prefix: ord}]}}"):     "5",
	weightFor("match: {service: {oneof: [{regex: 'orders:[13]'}]}}"):    "100",
	weightFor("match: {param: [{key: zone, value: {regex: 'eu-.'}}]}"):  "5",
	weightFor("match: {param: [{key: zone, value: {regex: eu}}]}"):      "100",
	weightFor("match: {param: [{key: zone, value: {noempty: 'yes'}}]}"): "5",
	weightFor("match: {param: [{key: rack, value: {wildcard: '*'}}]}"):  "100",
	weightFor("match: {param: [{key: rack, value: {empty: 'yes'}}]}"):   "5",
}

const header = "configVersion: v3.0\nkey: '*'\n"

func weightFor(conditions string) string { return header + configs(conditions) }

func configs(conditions string) string {
	return "configs: [{side: provider, parameters: {weight: 5}, " + conditions + "}]"
}

func TestConfigRules(t *testing.T) {
	in := plain(registry.HTTP, func(in *registry.Instance) { in.Version = "2" })
	for document, want := range configCases {
		rules, err := ConfigRules(targetService, []byte(document), targetAddr)
		got := outcome(registry.ApplyRules(in, rules))
		if err != nil {
			got = "error"
		}
		if got != want {
			t.Errorf("%q: got %s, %v; want %s", document, got, err, want)
		}
	}
}

func TestUnreadableRuleNamesTheCauseAndNoValue(t *testing.T) {
	manyKeys := func(n int) string {
		var keys strings.Builder
		for i := range n {
			fmt.Fprintf(&keys, "k%d: 1,", i)
		}
		return header + "configs: [{side: provider, parameters: {" + keys.String() + "}}]"
	}
	for document, want := range map[string]string{
		weightFor("address: [s3cret]"):                     `line 3 has the key "address"`,
		weightFor("match: {address: {cidr: s3cret}}"):      `line 3 has the key "cidr"`,
		weightFor("match: {app: {oneof: [{is: s3cret}]}}"): `line 3 has the key "is"`,
		"enable: false\n" + weightFor(""):                  `line 1 has the key "enable"`,
		weightFor("token:s3cret"):                          "line 3 has a key",
		weightFor("addresses: s3cret"):                     "not a Dubbo rule",
		weightFor("side: s3cret"):                          "line 3 repeats a key",
		manyKeys(maxRuleKeys + 1):                          "more than 256 keys",
		manyKeys(90_000):                                   "the limit is 262144",
	} {
		_, err := ConfigRules(targetService, []byte(document), targetAddr)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("%.100q: got %v, want %s", document, err, want)
		}
	}
	for _, document := range []string{manyKeys(maxRuleKeys), weightFor("addresses: [" + strings.Repeat("'10.100.100.100:20880', ", 10_000) + "]")} {
		if _, err := ConfigRules(targetService, []byte(document), targetAddr); err != nil {
			t.Errorf("%.100q: %v", document, err)
		}
	}
}

func FuzzRules(f *testing.F) {
	f.Add(registry.JavaEscape("override://10.0.0.1:80/a?weight=5&disabled=true&~version=*&priority=1"))
	for document := range configCases {
		f.Add(document)
	}
	f.Fuzz(func(t *testing.T, text string) {
		rules, _ := ConfigRules(targetService, []byte(text), targetAddr)
		override, _ := ParseOverride(text)
		checkUsable(t, registry.ApplyRules(plain(registry.HTTP), append(rules, override)))
	})
}

func TestRulesAreReadUnderBothRoots(t *testing.T) {
	got := ConfigPaths(registry.Service{Name: "a.B", Protocol: registry.Dubbo, Meta: []registry.Param{{Key: "group", Value: "eu"}, {Key: "version", Value: "2"}}}, registry.Layout{Dubbo: "/prod"})
	want := []string{
		"/dubbo/config/dubbo/a.B.configurators", "/prod/config/dubbo/a.B.configurators",
		"/dubbo/config/dubbo/a.B:2:eu.configurators", "/prod/config/dubbo/a.B:2:eu.configurators",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

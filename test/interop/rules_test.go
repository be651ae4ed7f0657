//go:build interop

package interop

import (
	"context"
	"fmt"
	"log/slog"
	"net/netip"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/zksidecar/zksidecar/registry"
	"github.com/zksidecar/zksidecar/registry/format"
	"github.com/zksidecar/zksidecar/registry/registrar"
	"github.com/zksidecar/zksidecar/session"
	"github.com/zksidecar/zksidecar/test/zktest"
)

const (
	applicationRule = "/dubbo/config/dubbo/" + greeter + ".configurators"
	interfaceRule   = "/dubbo/config/dubbo/" + greeter + ":2:eu.configurators"
	serviceKey      = "eu/" + greeter + ":2"
)

// ruleCases are the conditions of a rule that sets weight 5. BOTH is the
// addresses of the Java provider and of ours. The sidecar follows Dubbo 3.3;
// on27 marks the cases in which Dubbo 2.7 does the same.
var ruleCases = []struct {
	path, conditions string
	applies, on27    bool
}{
	{interfaceRule, "addresses: BOTH", true, true},
	{interfaceRule, "addresses: ['192.0.2.1:1', '192.0.2.9']", false, true},
	{interfaceRule, "addresses: BOTH, type: weight, enabled: true", true, true},
	{interfaceRule, "addresses: BOTH, type: weight", false, true},
	{interfaceRule, "addresses: BOTH, applications: [another]", false, true},
	{interfaceRule, "addresses: BOTH, services: [another]", true, true},
	{interfaceRule, "addresses: []", true, false},
	{interfaceRule, "addresses: [0.0.0.0]", true, false},
	{interfaceRule, "addresses: [192.0.2.1]", true, false},
	{interfaceRule, "providerAddresses: BOTH", true, false},
	{interfaceRule, "providerAddresses: [192.0.2.9]", false, true},
	{interfaceRule, "match: {address: {cird: 192.0.2.0/24}}", true, false},
	{interfaceRule, "match: {address: {cird: 198.51.100.0/24}}", false, true},
	{interfaceRule, "match: {address: {wildcard: '192.*'}}", true, false},
	{interfaceRule, "match: {providerAddress: {wildcard: '192.0.2.1:*'}}", true, false},
	{interfaceRule, "match: {app: {oneof: [{exact: another}]}}", false, true},
	{interfaceRule, "match: {service: {oneof: [{prefix: eu/}]}}", true, false},
	{interfaceRule, "match: {param: [{key: version, value: {regex: '[12]'}}]}", true, false},
	{interfaceRule, "match: {param: [{key: rack, value: {wildcard: '*'}}]}", false, true},
	{applicationRule, "addresses: BOTH", true, true},
	{applicationRule, "addresses: BOTH, services: ['" + serviceKey + "']", true, true},
	{applicationRule, "addresses: BOTH, services: [another]", false, false},
	{applicationRule, "addresses: BOTH, applications: [another]", true, true},
}

// headerCases show what a document's key and version mean to Dubbo 3.3.
var headerCases = []struct{ document, weight string }{
	{"{configVersion: v3.0, key: '*', configs: [{side: provider, parameters: {weight: 5}}]}", "5"},
	{"{configVersion: v3.0, key: " + greeter + ", configs: [{side: provider, parameters: {weight: 5}}]}", "100"},
	{"{configVersion: v3.0, key: 'us/" + greeter + ":2', configs: [{side: provider, parameters: {weight: 5}}]}", "100"},
	{"{configVersion: v2.7, key: '" + serviceKey + "', configs: [{side: provider, parameters: {weight: 5}, match: {address: {exact: 192.0.2.9}}}]}", "5"},
	{"{key: '" + serviceKey + "', configs: [{side: provider, parameters: {weight: 5}, match: {address: {exact: 192.0.2.9}}}]}", "5"},
	{"{configVersion: v2.7, key: '" + serviceKey + "', configs: [{side: provider, parameters: {weight: 5, ~version: 3}}]}", "100"},
	{"{configVersion: v3.0, key: '" + serviceKey + "', configs: [{side: provider, parameters: {weight: 5, ~version: 3}}]}", "5"},
}

// ruleDocument is a provider-side rule of one item, for one of the two paths.
func ruleDocument(path, parameters, conditions string) string {
	scope, key := "service", serviceKey
	if path == applicationRule {
		scope, key = "application", greeter
	}
	return fmt.Sprintf("configVersion: v3.0\nscope: %s\nkey: %s\nenabled: true\nconfigs:\n- {side: provider, parameters: {%s}, %s}\n",
		scope, key, parameters, conditions)
}

// A Java provider and a Registrar offer the same service as the same application,
// and each rule must leave their nodes saying the same.
func TestRulesChangeOurNodeAsTheyChangeAJavaProviders(t *testing.T) {
	eachDubbo(t, func(t *testing.T, f *fleet) {
		java := f.provider(greeter, "provider.group=eu", "provider.version=2")
		ours := netip.AddrPortFrom(netip.MustParseAddr(hostIP), uint16(zktest.Port(t)))
		r := registrar.New(f.session(), layout, greeter, registry.AddressOf(ours), slog.New(slog.DiscardHandler))
		inBackground(t, r.Run)
		r.SetDesired(&registry.Registration{Started: time.Now(), Service: registry.Service{
			Name: greeter, Protocol: registry.Dubbo, Weight: 100, Formats: []registry.Format{registry.FormatDubbo},
			Meta: []registry.Param{{Key: "group", Value: "eu"}, {Key: "version", Value: "2"}},
		}})
		awaitReady(java.javaPeer)

		addresses := []string{java.addr(), ours.String()}
		put := func(path, parameters, conditions string) {
			both := "['" + strings.Join(addresses, "', '") + "']"
			f.nodes.Put(path, ruleDocument(path, parameters, strings.ReplaceAll(conditions, "BOTH", both)))
		}
		for _, c := range ruleCases {
			if f.module == "dubbo2" && !c.on27 {
				continue
			}
			// Coming from another weight shows that a rule without effect was read.
			put(c.path, "weight: 77", "addresses: BOTH")
			f.awaitBothNodes("77", "before "+c.conditions)
			put(c.path, "weight: 5", c.conditions)
			f.awaitBothNodes(map[bool]string{true: "5", false: "100"}[c.applies], "under "+c.conditions)
			f.nodes.Remove(c.path)
			f.awaitBothNodes("100", "after "+c.conditions)
		}

		for _, c := range headerCases {
			if f.module == "dubbo2" {
				break
			}
			put(interfaceRule, "weight: 77", "addresses: BOTH")
			f.awaitBothNodes("77", "before "+c.document)
			f.nodes.Put(interfaceRule, c.document)
			f.awaitBothNodes(c.weight, "under "+c.document)
		}
		if f.module != "dubbo2" {
			f.nodes.Remove(interfaceRule)
		}

		for _, address := range addresses {
			override := "override://" + address + "/" + greeter + "?category=configurators&dynamic=false&group=eu&version=2&weight=3"
			f.nodes.Put(layout.Configurators(greeter)+"/"+url.QueryEscape(override), "")
		}
		f.awaitBothNodes("3", "under override://")
		put(applicationRule, "weight: 7", "addresses: BOTH")
		f.awaitBothNodes("7", "as the application's rule beats override://")
		put(interfaceRule, "weight: 9", "addresses: BOTH")
		f.awaitBothNodes("9", "as the interface's rule beats the application's")
		put(interfaceRule, "disabled: true", "addresses: BOTH")
		f.awaitBothNodes("disabled", "under a rule that disables")
	})
}

// awaitBothNodes waits for two providers with that weight, or "disabled".
func (f *fleet) awaitBothNodes(want, when string) {
	f.t.Helper()
	eventuallyEqual(f.t, "the nodes "+when, want+" "+want, func() string {
		var says []string
		for _, node := range f.nodes.Children(layout.Providers(greeter)) {
			in, err := format.ParseProvider(node)
			must(f.t, err)
			if in.Disabled {
				says = append(says, "disabled")
			} else {
				says = append(says, fmt.Sprint(in.Weight))
			}
		}
		return strings.Join(says, " ")
	})
}

// session is a client of the fleet's ZooKeeper, which runs until the test ends.
func (f *fleet) session() *session.Client {
	options := session.Options{Ensemble: session.Ensemble{Servers: []string{f.zk}}, Timeout: time.Minute}
	client := session.New(options, slog.New(slog.DiscardHandler))
	inBackground(f.t, client.Run)
	return client
}

func inBackground(t *testing.T, run func(context.Context)) {
	var running sync.WaitGroup
	running.Go(func() { run(t.Context()) })
	t.Cleanup(running.Wait)
}

// eventuallyEqual waits for a value, and says what it saw if that never comes.
func eventuallyEqual(t *testing.T, what, want string, look func() string) {
	t.Helper()
	got := look()
	for deadline := time.Now().Add(time.Minute); got != want; got = look() {
		if time.Now().After(deadline) {
			t.Fatalf("%s: got %q, want %q", what, got, want)
		}
		time.Sleep(20 * time.Millisecond)
	}
}

//go:build interop

package interop

import (
	"flag"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/zksidecar/zksidecar/discovery"
	"github.com/zksidecar/zksidecar/discovery/catalog"
	"github.com/zksidecar/zksidecar/registry"
	"github.com/zksidecar/zksidecar/registry/format"
	"github.com/zksidecar/zksidecar/registry/routing"
	"github.com/zksidecar/zksidecar/session"
	"github.com/zksidecar/zksidecar/test/rig"
	"github.com/zksidecar/zksidecar/test/zktest"
)

var routingCases = flag.Uint64("routing-cases", 40, "the number of seeded sets of routing rules for each version of Dubbo")

const callsPerCase = 20

// A real consumer and our discovery read the same providers and rules from ZooKeeper.
func TestRoutingLeavesTheProvidersThatDubboDoes(t *testing.T) {
	eachDubbo(t, func(t *testing.T, f *fleet) {
		f.nodes.Put(configNode("caller.condition-router"), "enabled: false\nconditions: ['=> false']")
		java := f.start("Routes", "caller", []string{"application.service-discovery.migration=FORCE_INTERFACE", "registry.parameters.delay-notification=0"},
			"-Dorg.slf4j.simpleLogger.log.org.apache.dubbo=error")
		services := f.follow("caller", registry.Param{Key: "region", Value: "hz"})
		awaitReady(java)
		var rules, narrowed, refused int
		for seed := range *routingCases {
			c := newRoutingCase(seed+1, f.module == "dubbo3")
			for path, data := range c.nodes {
				f.nodes.Put(path, data)
			}
			java.send("refer %s %s", c.mark(), query(" ", "version="+c.version, "group="+c.group, "dubbo.tag="+c.ownTag, "region=hz"))
			services.SetLane(c.ownTag)
			named := c.await(t, services)
			java.readLine()
			rules += len(c.nodes) - c.providers
			for range callsPerCase {
				call := c.call()
				ours := c.leftFor(call, named)
				if theirs := java.ask("%v", call); theirs != fmt.Sprint(ours) {
					t.Fatalf("%v from lane %q: Dubbo leaves %s, and we %v\n%s", call, c.ownTag, theirs, ours, c)
				}
				if len(ours) == 0 {
					refused++
				} else if len(ours) < c.providers-1 {
					narrowed++
				}
			}
			for path := range c.nodes {
				if path != configNode("caller.condition-router") {
					f.nodes.Remove(path)
				}
			}
		}
		calls := int(*routingCases) * callsPerCase
		t.Logf("%d calls under %d rules agree: %d got some of the providers, and %d none", calls, rules, narrowed, refused)
		if narrowed < calls/4 || refused < calls/20 {
			t.Error("the rules decide too little to show anything")
		}
	})
}

// Real providers say more of themselves than the seeded ones, and these say it by application.
func TestAGrayProviderGetsNoCallThatJavaKeepsFromIt(t *testing.T) {
	t.Parallel()
	f := newFleet(t, "dubbo3")
	settings := []string{"application.name=shop", "application.register-mode=instance"}
	normal, gray := f.provider("normal", settings...), f.provider("gray", append(settings, "provider.parameters.env=gray")...)
	f.nodes.Put(configNode("shop.tag-router"), "configVersion: v3.0\ntags: [{name: gray, match: [{key: env, value: {exact: gray}}]}]")
	caller, sidecar := f.consumer(), rig.StartSidecar(t, f.zk, "--advertise", hostIP)
	awaitReady(normal.javaPeer, gray.javaPeer, caller.javaPeer)
	caller.awaitAnswersFrom("gray", "tag=gray")
	caller.awaitAnswersFrom("normal")
	sidecar.AwaitInstances("gray."+greeter, gray.addr())
	sidecar.AwaitInstances(greeter, normal.addr())
	for lane, want := range map[string]string{"": "normal", "gray": "gray", "blue": "normal"} {
		for range 60 {
			req, err := http.NewRequestWithContext(t.Context(), http.MethodPost, "http://"+sidecar.Proxy+"/"+greeter+"/whoIsThere", strings.NewReader("[]"))
			must(t, err)
			req.Header = http.Header{"Content-Type": {"application/json"}, "X-Lane": {lane}}
			res, err := rig.Client.Do(req)
			must(t, err)
			body, _ := io.ReadAll(res.Body)
			res.Body.Close()
			if got := strings.Trim(string(body), "\"\n"); got != want {
				t.Fatalf("lane %q: %s", lane, got)
			}
		}
	}
}

// follow runs the sidecar's discovery for a caller at hostIP.
func (f *fleet) follow(application string, meta ...registry.Param) *catalog.Catalog {
	log, services := slog.New(slog.DiscardHandler), catalog.New()
	client := session.New(session.Options{Ensemble: session.Ensemble{Servers: []string{f.zk}}, Timeout: time.Minute}, log)
	tracker := discovery.NewTracker(discovery.Options{Layout: layout}, client, services, log)
	services.SetCallerParams(routing.CallerParams(netip.MustParseAddr(hostIP), application, meta))
	var running sync.WaitGroup
	running.Go(func() { client.Run(f.t.Context()) })
	running.Go(func() { tracker.Run(f.t.Context()) })
	f.t.Cleanup(running.Wait)
	return services
}

// leftFor lists the providers of the case's group that we leave for a call.
func (c *routingCase) leftFor(call routedCall, named *catalog.Selection) (addresses []string) {
	for _, e := range named.For(catalog.Request{Lane: call.attachments["dubbo.tag"], Call: call}).Endpoints {
		if e.Group == c.group {
			addresses = append(addresses, e.Addr.String())
		}
	}
	slices.Sort(addresses)
	return addresses
}

// await returns when the catalog has the case's providers and rules, and no others.
func (c *routingCase) await(t *testing.T, services *catalog.Catalog) (named *catalog.Selection) {
	t.Helper()
	want := map[routing.Source]bool{}
	for path, text := range c.nodes {
		if strings.HasPrefix(path, layout.Providers(routed)) {
			continue
		}
		source := routing.Source{Path: path, Text: text}
		if rule, err := format.ParseRoutingRule(source); err != nil {
			t.Fatalf("%s %v\n%s", path, err, text)
		} else if rule.HasEffect() {
			want[source] = true
		}
	}
	zktest.Eventually(t, "the sidecar has read "+c.mark(), func() bool {
		named, _ = services.Peek(routed)
		if named == nil {
			return false
		}
		snap := named.Snapshot
		return len(snap.Rules) == len(want) && !slices.ContainsFunc(snap.Rules, func(n routing.Node) bool { return n.Rule == nil || !want[n.Rule.Source] }) &&
			len(snap.Endpoints) == c.providers && !slices.ContainsFunc(snap.Endpoints, func(e *catalog.Endpoint) bool { return e.Version != c.version })
	})
	return named
}

func (c *routingCase) String() (text string) {
	for _, path := range slices.Sorted(maps.Keys(c.nodes)) {
		name, _ := url.QueryUnescape(path)
		text += name + "\n" + c.nodes[path]
	}
	return text
}

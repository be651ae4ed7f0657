//go:build faults

package faults

import (
	"encoding/json"
	"fmt"
	"net/http"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/zksidecar/zksidecar/internal/api"
	"github.com/zksidecar/zksidecar/internal/fleet"
	"github.com/zksidecar/zksidecar/test/rig"
	"github.com/zksidecar/zksidecar/test/zktest"
)

// environment is one pair of roots, and the format that its services register in.
type environment struct {
	t                      *testing.T
	zk                     string
	dubbo, curator, format string
}

func (e environment) String() string { return e.dubbo + " " + e.curator + " " + e.format }

func (e environment) roots() []string {
	return []string{"--dubbo-root=" + e.dubbo, "--curator-root=" + e.curator}
}

func (e environment) start(flags ...string) *rig.Sidecar {
	return rig.StartSidecar(e.t, e.zk, slices.Concat(rig.Fast, e.roots(), flags)...)
}

func (e environment) register(flags ...string) *rig.Sidecar {
	if !slices.Contains(flags, "--protocol=dubbo") {
		flags = append(flags, "--format="+e.format)
	}
	s := e.start(flags...)
	s.AwaitPhase(api.Registered)
	return s
}

func (e environment) run(args ...string) string {
	e.t.Helper()
	result := rig.Run(e.t, slices.Concat(args, e.roots(), []string{"--zk", e.zk})...)
	if result.Status != 0 {
		e.t.Fatalf("in %v, %v: %+v", e, args, result)
	}
	return result.Stdout
}

func listIn[T any](e environment, args ...string) (list []T) {
	e.t.Helper()
	if err := json.Unmarshal([]byte(e.run(append(args, "--json")...)), &list); err != nil {
		e.t.Fatal(err)
	}
	return list
}

// use does all that stores a node. zone tells its sidecars from those of other environments.
func (e environment) use(zone string, external *rig.Service) {
	healthy, sick := rig.StartService(e.t, rig.Loopback(21)), rig.StartService(e.t, rig.Loopback(22))
	e.register(healthy.Flags("orders", "--zone="+zone, "--watch=orders")...)
	e.register(healthy.Flags("db", "--exclusive")...)
	e.register("--service=billing", "--external="+external.Addr)
	sickSidecar := e.register(sick.Flags("orders")...)
	sick.SetHealthy(false)
	sickSidecar.AwaitPhase(api.Unhealthy)
	e.run("policy", "set", "orders", "response-timeout=50ms")
	if e.dubbo != "off" {
		e.run("weight", "orders", healthy.Addr, "7")
	}
	zktest.Eventually(e.t, "the environment sees itself", func() bool {
		return len(listIn[fleet.Instance](e, "instances", "orders", "--all")) == 2 && len(listIn[fleet.Caller](e, "callers", "orders")) == 1
	})
}

func TestSeparate(t *testing.T) {
	for _, pair := range [][2]environment{
		{{dubbo: "/prod", curator: "off", format: "dubbo"}, {dubbo: "/staging", curator: "off", format: "dubbo"}},
		{{dubbo: "/prod", curator: "/services", format: "dubbo"}, {dubbo: "/dubbo", curator: "/services", format: "dubbo"}},
		{{dubbo: "/dubbo", curator: "/services", format: "both"}, {dubbo: "/staging", curator: "/staging-apps", format: "both"}},
		{{dubbo: "off", curator: "/prod", format: "curator"}, {dubbo: "off", curator: "/staging", format: "curator"}},
	} {
		t.Run(fmt.Sprint(pair), func(t *testing.T) {
			prod, staging := pair[0], pair[1]
			prod.t, prod.zk = t, rig.Parallel(t)
			staging.t, staging.zk = t, prod.zk
			orders, external := rig.StartService(t, rig.Loopback(11)), rig.StartService(t, rig.Loopback(12))
			prod.register(orders.Flags("orders")...)
			prod.register(orders.Flags("db", "--exclusive")...)
			voucher := prod.register("--service=billing", "--external="+external.Addr)
			caller := prod.start("--zone=prod")
			caller.AwaitInstances("orders", orders.Addr)
			caller.AwaitInstances("billing", external.Addr)
			load := rig.StartTraffic(t, "http://"+caller.Proxy+"/orders/?sleep=80ms")

			staging.use("staging", external)

			if status, body := caller.Get("/orders/?sleep=200ms"); status != http.StatusOK || body != orders.Addr {
				t.Errorf("production gave %d %s", status, body)
			}
			for _, f := range caller.Status().Followed {
				if len(f.States) > 0 || len(f.Failing) > 0 || f.Policy != nil || len(f.Overrides) > 0 {
					t.Errorf("production's caller has %+v", f)
				}
			}
			zktest.Eventually(t, "production's caller is listed", func() bool { return len(listIn[fleet.Caller](prod, "callers", "orders")) > 0 })
			if callers := listIn[fleet.Caller](prod, "callers", "orders"); len(callers) != 1 || callers[0].Zone != "prod" {
				t.Errorf("production's callers are %+v", callers)
			}
			if sidecars, all := listIn[fleet.Sidecar](prod, "sidecars"), listIn[fleet.Instance](prod, "instances", "--all"); len(sidecars) != 4 || len(all) != 3 {
				t.Errorf("production lists %+v and %+v", sidecars, all)
			}
			if policy := prod.run("policy", "get", "orders"); policy != "" {
				t.Errorf("production has the policy %s", policy)
			}
			if result := voucher.Command("drain"); result.Status != 0 {
				t.Fatalf("%+v", result)
			}
			caller.AwaitInstances("billing")
			if answers := load.Sample(3); answers[orders.Addr] != 3 {
				t.Errorf("got %v", answers)
			}
		})
	}
}

// Each environment runs in a chroot of its own, so that every node is known to be its work.
func TestEnvironmentsThatShareNoRootShareNoNode(t *testing.T) {
	t.Parallel()
	stored := map[environment][]string{}
	for _, dubbo := range []string{"off", "/dubbo", "/prod", "/a/b"} {
		for _, curator := range []string{"off", "/services", "/apps"} {
			e := environment{dubbo: dubbo, curator: curator, format: "both"}
			switch {
			case dubbo == curator:
				continue
			case dubbo == "off":
				e.format = "curator"
			case curator == "off":
				e.format = "dubbo"
			}
			t.Run(e.String(), func(t *testing.T) {
				addr, chroot := zktest.Shared(t)
				e.t, e.zk = t, addr+chroot
				e.use("", rig.StartService(t, rig.Loopback(12)))
				if dubbo != "off" {
					e.register("--service=a.B", "--protocol=dubbo", "--external=127.0.0.1:1", "--check=exec:true")
				}
				stored[e] = walk(zktest.Observe(t, e.zk), "")
			})
		}
	}
	checkNoCommonNodes(t, stored)
}

func checkNoCommonNodes(t *testing.T, stored map[environment][]string) {
	// These hold nothing but the nodes of all environments, each under a name of its own.
	common := []string{"/a", "/zksidecar", "/zksidecar/policy"}
	for _, kind := range []string{"marks", "claims", "sidecars", "addresses", "history"} {
		common = append(common, "/zksidecar/"+kind, "/zksidecar/"+kind+"/v1")
	}
	for a, nodes := range stored {
		for _, node := range slices.DeleteFunc(slices.Clone(nodes), func(node string) bool { return slices.Contains(common, node) }) {
			isUnder := func(root string) bool { return strings.HasPrefix(node+"/", root+"/") }
			if !isUnder(a.dubbo) && !isUnder(a.curator) && !isUnder("/zksidecar") {
				t.Errorf("%v stores %s", a, node)
			}
			for b, others := range stored {
				sharesDubbo, sharesCurator := a.dubbo == b.dubbo && a.dubbo != "off", a.curator == b.curator && a.curator != "off"
				// With the same Curator root and two Dubbo roots, only Curator's own nodes may be the same.
				mayShare := sharesDubbo || sharesCurator && (isUnder(a.curator) || a.dubbo == b.dubbo)
				if !mayShare && slices.Contains(others, node) {
					t.Errorf("%v and %v both store %s", a, b, node)
				}
			}
		}
	}
}

// walk lists every node below dir. Sessions and addresses, which are never the same twice, are left out.
func walk(o *zktest.Observer, dir string) (nodes []string) {
	for _, child := range o.Children(dir) {
		switch path.Dir(dir) {
		case "/zksidecar/sidecars":
			nodes = append(nodes, dir+"/SESSION"+child[16:])
		case "/zksidecar/addresses":
			_, environment, _ := strings.Cut(child, "@")
			nodes = append(nodes, dir+"/ADDRESS@"+environment)
		default:
			nodes = append(append(nodes, dir+"/"+child), walk(o, dir+"/"+child)...)
		}
	}
	return nodes
}

func TestPoliciesOfTheLastReleaseStillApply(t *testing.T) {
	zk, released := rig.Parallel(t), rig.Released(t, rig.LastRelease)
	usual := environment{t, zk, "/dubbo", "/services", "dubbo"}
	all := []environment{usual, {t, zk, "/prod", "off", "dubbo"}, {t, zk, "/staging", "/services", "dubbo"}, {t, zk, "off", "/apps", "curator"}}
	var callers []*rig.Sidecar
	for _, e := range all {
		service := rig.StartService(t, rig.Loopback(11))
		e.register(service.Flags("orders")...)
		callers = append(callers, e.start("--watch=orders"))
	}
	oldCaller := rig.NewSidecar(t, zk, "--watch=orders")
	oldCaller.Args[0] = released
	oldCaller.Start()
	callers = append(callers, oldCaller)
	want := func(timeouts ...string) {
		t.Helper()
		for i, caller := range callers {
			zktest.Eventually(t, fmt.Sprint("caller ", i, " has ", timeouts[i]), func() bool {
				orders, _ := caller.Service("orders")
				return orders.Policy != nil && orders.Policy.Keys["response-timeout"] == timeouts[i] && orders.Policy.Keys["sticky"] == "cookie"
			})
		}
		for i, e := range all {
			if got := e.run("policy", "get", "orders"); strings.Contains(got, "response-timeout="+timeouts[i]) != (timeouts[i] != "") {
				t.Errorf("%v prints %q, want %q", e, got, timeouts[i])
			}
		}
	}
	cookie := func() string {
		res, err := rig.Client.Get("http://" + callers[1].Proxy + "/orders/")
		if err != nil {
			t.Fatal(err)
		}
		res.Body.Close()
		return res.Header.Get("Set-Cookie")
	}

	old := rig.NewProcess(t, released, "policy", "set", "orders", "response-timeout=1s", "sticky=cookie", "--zk", zk, "--dubbo-root=/prod", "--curator-root=off")
	old.Start()
	if old.Wait() != 0 {
		t.Fatal(old.Output())
	}
	want("1s", "1s", "1s", "1s", "1s")
	before := cookie()
	usual.run("policy", "set", "orders", "response-timeout=2s")
	usual.run("policy", "set", "orders", "response-timeout=3s")
	want("3s", "1s", "1s", "1s", "3s")
	all[1].run("policy", "set", "orders", "response-timeout=4s")
	all[2].run("policy", "unset", "orders", "response-timeout")
	want("3s", "4s", "", "1s", "3s")
	if after := cookie(); after != before || after == "" {
		t.Errorf("the cookie %q became %q", before, after)
	}
}

func TestTheLastReleaseSharesAFleetWithTheDefaultRoots(t *testing.T) {
	zk, released := rig.Parallel(t), rig.Released(t, rig.LastRelease)
	usual := environment{t, zk, "/dubbo", "/services", "dubbo"}
	var (
		services []*rig.Service
		sidecars []*rig.Sidecar
	)
	for i, binary := range []string{released, rig.Binary(t)} {
		service := rig.StartService(t, rig.Loopback(11+i))
		sidecar := rig.NewSidecar(t, zk, service.Flags("orders", slices.Concat(rig.Fast, []string{"--watch=orders"})...)...)
		sidecar.Args[0] = binary
		sidecar.Start()
		services, sidecars = append(services, service), append(sidecars, sidecar)
	}
	for i, service := range services {
		other := sidecars[1-i]
		other.AwaitInstances("orders", services[0].Addr, services[1].Addr)
		service.SetHealthy(false)
		zktest.Eventually(t, "the other release reads the mark", func() bool { return fmt.Sprint(other.Status().Followed[0].Failing) == "["+service.Addr+"]" })
		service.SetHealthy(true)
	}
	zktest.Eventually(t, "both are callers", func() bool { return len(listIn[fleet.Caller](usual, "callers", "orders")) == 2 })
}

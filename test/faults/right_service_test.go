//go:build faults

package faults

import (
	"bytes"
	"fmt"
	"net"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/miekg/dns"

	"github.com/zksidecar/zksidecar/base/tcpprobe"
	"github.com/zksidecar/zksidecar/internal/api"
	"github.com/zksidecar/zksidecar/registry"
	"github.com/zksidecar/zksidecar/test/rig"
	"github.com/zksidecar/zksidecar/test/zktest"
)

// container is a network namespace on a bridge to the test's own host, with one app and its sidecar.
type container struct {
	app, sidecar *rig.Process
	namespace    *rig.Process
	record       string
}

const (
	bridgeAddress = "10.9.0.1"
	// reusedAddress goes from one container to the next, as Docker does it.
	reusedAddress = "10.9.0.2"
	otherAddress  = "10.9.0.3"
)

type containerHost struct {
	t      *testing.T
	zk     *zktest.Relay // by which containers reach ZooKeeper
	chroot string
	caller relayed
}

func newContainerHost(t *testing.T) *containerHost {
	addr, chroot := zktest.Shared(t)
	h := &containerHost{t: t, zk: zktest.NewRelayAt(t, bridgeAddress+":0", addr), chroot: chroot}
	h.caller = newRelayed(t, addr+chroot, "--watch=orders", "--session-timeout=4s")
	h.caller.Start()
	return h
}

// start gives a container its service, and a sidecar unless the name is empty.
func (h *containerHost) start(name, ip string) *container {
	t := h.t
	c := &container{namespace: rig.NewProcess(t, "unshare", "--net", "sleep", "600"), record: rig.TempFile(t, "requests", "")}
	c.namespace.Start()
	pid := strconv.Itoa(c.namespace.PID())
	own, _ := os.Readlink("/proc/self/ns/net")
	zktest.Eventually(t, "the namespace exists", func() bool { theirs, _ := os.Readlink("/proc/" + pid + "/ns/net"); return theirs != own })
	link, enter := fmt.Sprint("veth", pid), []string{"nsenter", "--net", "--target", pid}
	rig.Output(t, "ip", "link", "add", link, "master", "br0", "up", "type", "veth", "peer", "name", "eth0", "address", "02:42:0a:09:00:0"+ip[len(ip)-1:], "netns", pid)
	rig.Output(t, enter[0], append(enter[1:], "sh", "-ec", "ip link set lo up; ip address add "+ip+"/24 dev eth0; ip link set eth0 up")...)
	c.app = rig.NewProcess(t, slices.Concat(enter, []string{rig.Build(t, "test/rig/service"), "-listen", ip + ":8080", "-record", c.record})...)
	c.app.Start()
	zktest.Eventually(t, "the app listens", func() bool { _, err := tcpprobe.Probe(t.Context(), nil, ip+":8080"); return err == nil })
	if name != "" {
		c.sidecar = rig.NewProcess(t, slices.Concat(enter, []string{rig.Binary(t), "run", "--zk", h.zk.Addr + h.chroot, "--service", name, "--port=8080",
			"--dns=off", "--dns-forward=off", "--state-dir", t.TempDir(), "--session-timeout=20s"}, rig.Fast)...)
		c.sidecar.Start()
	}
	return c
}

// kill ends a container, while a client keeps calling its service.
func (h *containerHost) kill(c *container) {
	c.sidecar.Kill()
	c.app.Kill()
	for range 30 {
		h.post()
	}
	rig.Output(h.t, "ip", "link", "delete", fmt.Sprint("veth", c.namespace.PID()))
	c.namespace.Kill()
}

func (h *containerHost) post() {
	req, _ := http.NewRequest(http.MethodPost, "http://"+h.caller.Proxy+"/orders/", nil) // the URL is sound
	req.Header.Set("X-Request-Id", "for-orders")
	if res, err := rig.Client.Do(req); err == nil {
		res.Body.Close()
	}
}

// neverReaches sends requests for orders for a while, and checks that billing has got none.
func (h *containerHost) neverReaches(billing *container) {
	h.t.Helper()
	for range 100 {
		h.post()
		time.Sleep(10 * time.Millisecond)
	}
	if got, _ := os.ReadFile(billing.record); len(got) > 0 {
		h.t.Errorf("billing got %d requests for orders", bytes.Count(got, []byte("\n")))
	}
	if reply := h.caller.Ask("udp", "all.orders.zk.local", dns.TypeA); strings.Contains(fmt.Sprint(reply.Answer), reusedAddress) {
		h.t.Errorf("DNS gives %v", reply.Answer)
	}
}

func (h *containerHost) awaitStale(stale bool) {
	zktest.Eventually(h.t, fmt.Sprint("stale is ", stale), func() bool { orders, _ := h.caller.Service("orders"); return orders.Stale == stale })
}

func TestRightService(t *testing.T) {
	rig.OnOwnHost(t, func(t *testing.T) {
		rig.Output(t, "sh", "-ec", "ip link add br0 address 02:00:00:00:00:01 type bridge; ip address add "+bridgeAddress+"/24 dev br0; ip link set br0 up")
		const dead, other = reusedAddress + ":8080", otherAddress + ":8080"
		t.Run("the dead session lives on", func(t *testing.T) {
			h := newContainerHost(t)
			orders := h.start("orders", reusedAddress)
			h.start("orders", otherAddress)
			h.caller.AwaitInstances("orders", dead, other)
			h.kill(orders)
			billing := h.start("billing", reusedAddress)
			h.caller.AwaitInstances("billing", dead)
			(&cluster{t: t, tolerance: time.Second, lag: startLagMeter(t)}).within(time.Now(), time.Second, "the dead one has left", func() bool {
				return slices.Equal(h.caller.Instances("orders"), []string{other})
			})
			h.neverReaches(billing)
		})
		t.Run("the last resort", func(t *testing.T) {
			h := newContainerHost(t)
			orders := h.start("orders", reusedAddress)
			h.caller.AwaitInstances("orders", dead)
			h.kill(orders)
			if err := zktest.Expire(h.zk); err != nil {
				t.Fatal(err)
			}
			h.caller.AwaitInstances("orders")
			h.neverReaches(h.start("", reusedAddress))
		})
		t.Run("an outage, and the hold after it", func(t *testing.T) {
			h := newContainerHost(t)
			orders := h.start("orders", reusedAddress)
			h.caller.AwaitInstances("orders", dead)
			h.caller.relay.Refuse()
			h.awaitStale(true)
			h.kill(orders)
			billing := h.start("", reusedAddress)
			h.neverReaches(billing)
			if err := zktest.Expire(h.zk, h.caller.relay); err != nil {
				t.Fatal(err)
			}
			h.awaitStale(false)
			h.neverReaches(billing)
		})
		t.Run("a live container that the caller could not reach for a while", func(t *testing.T) {
			h := newContainerHost(t)
			link := fmt.Sprint("veth", h.start("orders", reusedAddress).namespace.PID())
			h.caller.AwaitInstances("orders", dead)
			h.caller.relay.Refuse()
			rig.Output(t, "ip", "link", "set", link, "down")
			h.caller.AwaitInstances("orders")
			time.Sleep(2 * time.Second) // half of the session timeout makes it an outage
			rig.Output(t, "ip", "link", "set", link, "up")
			h.caller.relay.Heal()
			h.awaitStale(false)
			if listed := h.caller.Instances("orders"); len(listed) != 1 {
				t.Errorf("ZooKeeper lists the instance again, and the caller has %v", listed)
			}
		})
		t.Run("a caller that saw nothing of it", func(t *testing.T) {
			h := newContainerHost(t)
			orders := h.start("orders", reusedAddress)
			h.caller.AwaitInstances("orders", dead)
			h.caller.Signal(syscall.SIGSTOP)
			orders.sidecar.Kill()
			if err := zktest.Expire(h.zk, h.caller.relay); err != nil {
				t.Fatal(err)
			}
			orders.app.Kill()
			rig.Output(t, "ip", "link", "delete", fmt.Sprint("veth", orders.namespace.PID()))
			billing := h.start("billing", reusedAddress)
			billing.sidecar.AwaitOutput("took an earlier service")
			h.caller.Signal(syscall.SIGCONT)
			h.caller.AwaitInstances("billing", dead)
			h.caller.AwaitInstances("orders")
			h.neverReaches(billing)
		})
	})
}

// These are the cases in which a shared or a closed port does not mean another service.
func TestRightServiceWhereItCouldGuessWrong(t *testing.T) {
	sideBySide(t, map[string]func(*testing.T, string){
		"two sidecars with two names for one port": func(t *testing.T, zk string) {
			service, _ := rig.StartOrders(t, zk, rig.Loopback(11))
			caller := rig.StartSidecar(t, zk)
			caller.AwaitInstances("orders", service.Addr)
			o := zktest.Observe(t, zk)
			before := o.Children("/dubbo/orders/providers")
			rig.StartTraffic(t, "http://"+caller.Proxy+"/orders/")
			second := rig.NewSidecar(t, zk, service.Flags("shop", rig.Fast...)...)
			for range 2 {
				second.Start()
				caller.AwaitInstances("shop", service.Addr)
				time.Sleep(1500 * time.Millisecond) // it has then judged the first sidecar
				second.Kill()
			}
			if after := o.Children("/dubbo/orders/providers"); !slices.Equal(before, after) {
				t.Errorf("%v became %v", before, after)
			}
		},
		"the first of two sidecars for one port is frozen": func(t *testing.T, zk string) {
			service, first := rig.StartOrders(t, zk, rig.Loopback(11), "--session-timeout=20s")
			caller := rig.StartSidecar(t, zk)
			caller.AwaitInstances("orders", service.Addr)
			rig.StartTraffic(t, "http://"+caller.Proxy+"/orders/")
			first.Signal(syscall.SIGSTOP)
			defer first.Signal(syscall.SIGCONT)
			rig.StartSidecar(t, zk, service.Flags("shop", rig.Fast...)...)
			caller.AwaitInstances("shop", service.Addr)
			time.Sleep(1500 * time.Millisecond) // it has then judged the first sidecar
			if listed := caller.Instances("orders"); len(listed) != 1 {
				t.Errorf("orders has the instances %v", listed)
			}
		},
		"a sidecar with two names crashes and returns": func(t *testing.T, zk string) {
			service := rig.StartService(t, "127.0.0.1")
			_, port, _ := net.SplitHostPort(service.Addr)
			file := rig.TempFile(t, "sidecar.yaml", "services:\n- {service: orders, port: "+port+"}\n- {service: shop, port: "+port+"}\n")
			sidecar, caller := rig.StartSidecar(t, zk, "--config", file, "--rise=3", "--drain-delay=0s"), rig.StartSidecar(t, zk)
			for _, name := range []string{"orders", "shop"} {
				caller.AwaitInstances(name, service.Addr)
				rig.StartTraffic(t, "http://"+caller.Proxy+"/"+name+"/")
			}
			sidecar.Kill()
			sidecar.Start()
			sidecar.AwaitPhase(api.Registered)
			dir := registry.AddressesRoot + "/" + service.Addr
			zktest.Eventually(t, "the dead sidecar's node has gone", func() bool { return len(zktest.Observe(t, zk).Children(dir)) == 1 })
		},
		"an app on a host's own address restarts during an outage": func(t *testing.T, zk string) {
			service, _ := rig.StartOrders(t, zk, rig.Loopback(11))
			caller := newRelayed(t, zk)
			caller.Start()
			caller.AwaitInstances("orders", service.Addr)
			caller.relay.Refuse()
			service.Kill()
			if status, _ := caller.Get("/orders/"); status == http.StatusOK {
				t.Fatal("a dead app has answered")
			}
			service.Start()
			for range 20 {
				if status, body := caller.Get("/orders/"); status != http.StatusOK {
					t.Fatalf("after the restart: %d %s", status, body)
				}
			}
		},
	})
}

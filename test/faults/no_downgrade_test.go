//go:build faults

package faults

import (
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"
	"github.com/miekg/dns"

	"github.com/zksidecar/zksidecar/test/zktest"
)

func TestNoDowngrade(t *testing.T) {
	f := newTLSFleet(t)
	a, b := f.join("https"), f.join("https")
	caller := f.newCaller()
	caller.AwaitInstances("orders", a.addr, b.addr)

	var plain *webInstance
	f.underLoad(func() {
		plain = f.join("http")
		f.awaitRefused(caller, plain)
		zktest.Eventually(t, "its own sidecar says why", func() bool { return strings.Contains(plain.Status().Headline, "has no TLS") })
		f.restart(a)
		caller.AwaitInstances("orders", a.addr, b.addr)
		f.restart(b) // now the plain one is the oldest
		f.expectSpread(f.newCaller(), a, b)
		caller.Upgrade()
		f.awaitRefused(caller, plain)

		a.sick.Store(true)
		b.sick.Store(true)
		caller.AwaitInstances("orders")
	}, request(caller, a, b))

	later := f.newCaller()
	f.awaitRefused(later, plain)
	f.underLoad(func() {
		plain.sick.Store(true)
		plain.AwaitPhase("unhealthy")
	}, request(caller, a, b), request(later, a, b))

	plain.sick.Store(false)
	a.Stop()
	b.Stop()
	last := f.newCaller()
	f.awaitRefused(last, plain)
	zktest.Eventually(t, "the error says what to do", func() bool {
		status, body := last.Get("/orders/")
		return status == http.StatusServiceUnavailable && strings.Contains(body, "tls=optional")
	})
	f.awaitRefused(caller, plain)
}

func TestNoDowngradeBeforeTheFirstCaller(t *testing.T) {
	f := newTLSFleet(t)
	// The move to TLS ends without a registration: the last plain instance only leaves.
	old, secure := f.join("http"), f.join("https")
	f.awaitHistory("mixed")
	old.Stop()
	f.awaitHistory("all")
	plain := f.join("http")
	f.restart(secure)

	// The sidecar of the instance also repairs the record.
	zktest.Observe(t, f.zk).Remove("/zksidecar/tls/v1/orders")
	f.awaitHistory("all")
	f.awaitRefused(f.newCaller(), plain)
}

// putNode registers an instance as a Java provider does.
func (f *tlsFleet) putNode(o *zktest.Observer, protocol string, in *webInstance) (path string) {
	path = providers + "/" + url.QueryEscape(fmt.Sprintf("%s://%s/orders?interface=orders&timestamp=%d", protocol, in.addr, time.Now().UnixMilli()))
	o.Put(path, "")
	return path
}

func TestNoDowngradeOfInstancesWithoutSidecars(t *testing.T) {
	f := newTLSFleet(t)
	o, secure, plain := zktest.Observe(t, f.zk), f.serve("https"), f.serve("http")
	node := f.putNode(o, "https", secure)
	f.putNode(o, "http", plain)
	f.awaitRefused(f.newCaller(), plain)
	o.Remove(node)
	f.putNode(o, "https", secure)
	f.awaitRefused(f.newCaller(), plain)
}

func TestNoDowngradeWhereNobodyMayWriteTheHistory(t *testing.T) {
	f := newTLSFleet(t)
	o := zktest.Observe(t, f.zk)
	o.Put("/zksidecar/tls/v1", "")
	if _, err := o.Conn.SetACL(o.Chroot+"/zksidecar/tls/v1", zk.WorldACL(zk.PermRead|zk.PermAdmin), -1); err != nil {
		t.Fatal(err)
	}
	secure, plain, caller := f.join("https"), f.join("http"), f.newCaller()
	f.awaitRefused(caller, plain)
	caller.AwaitOutput("tls=required")
	f.restart(secure)
	f.expectSpread(caller, secure)

	caller.Stop()
	caller.Start()
	f.expectSpread(caller, secure)

	caller.Stop()
	caller.each((*zktest.Relay).Refuse)
	caller.Start()
	f.expectSpread(caller, secure)
	caller.each((*zktest.Relay).Heal)
	zktest.Eventually(t, "the list is live", func() bool { return !caller.orders().Stale })
	f.expectSpread(caller, secure)

	caller.Upgrade()
	f.expectSpread(caller, secure)

	f.run("policy", "set", "orders", "tls=required")
	f.awaitRefused(f.newCaller(), plain)
}

func TestMoveToTLSAndBackSpreadsTheLoad(t *testing.T) {
	f := newTLSFleet(t)
	a, b, caller := f.join("http"), f.join("http"), f.newCaller()
	secure := f.join("https")
	f.expectSpread(caller, a, b, secure)

	// The one with TLS becomes the oldest, and then the only one that is registered.
	f.restart(a)
	f.restart(b)
	a.sick.Store(true)
	f.order(&instance{host: b.host}, "maint", "on")
	later := f.newCaller()
	f.expectSpread(later, secure)
	a.sick.Store(false)
	f.order(&instance{host: b.host}, "maint", "off")
	f.expectSpread(caller, a, b, secure)
	f.expectSpread(later, a, b, secure)

	a.Stop()
	b.Stop()
	f.awaitHistory("all")
	plain := f.join("http")
	f.awaitRefused(caller, plain)

	f.run("policy", "set", "orders", "tls=optional")
	f.expectSpread(caller, plain, secure)
	secure.Stop()
	f.run("policy", "unset", "orders", "tls")
	f.expectSpread(later, plain)
	f.expectSpread(f.newCaller(), plain)
}

func TestNoWayOfCallingReachesThePlainInstance(t *testing.T) {
	f := newTLSFleet(t)
	secure, plain, tunnel := f.join("https"), f.join("http", "--tag=canary"), zktest.Addr(t)
	caller := f.newCaller("--upstream=orders=tcp://"+tunnel, "--dns-to-proxy=*")
	f.run("policy", "set", "orders", "split=canary:100", "sticky=source")
	zktest.Eventually(t, "the policy applies", func() bool { return caller.orders().Policy != nil })
	f.expectSpread(caller, secure)
	for _, name := range []string{"canary.orders", "http.orders", "all.orders", "leader.orders"} {
		if status, body := caller.Get("/" + name + "/"); status != http.StatusServiceUnavailable && body != secure.addr {
			t.Errorf("%s gave %d: %s", name, status, body)
		}
	}

	client := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, DisableKeepAlives: true}}
	resp, err := client.Get("https://" + tunnel)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	if body, _ := io.ReadAll(resp.Body); string(body) != secure.addr {
		t.Errorf("the tunnel gave %s", body)
	}

	_, port, _ := net.SplitHostPort(secure.addr)
	if answer := caller.Ask("udp", "orders.zk.local", dns.TypeSRV).Answer; len(answer) != 1 || fmt.Sprint(answer[0].(*dns.SRV).Port) != port {
		t.Errorf("SRV gave %v", answer)
	}
	f.awaitRefused(caller, plain)

	// Another environment has a history of its own.
	other := f.join("http", "--dubbo-root=/other")
	f.expectSpread(f.newCaller("--dubbo-root=/other"), other)
}

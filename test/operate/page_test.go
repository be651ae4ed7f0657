//go:build operate

package operate

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/zksidecar/zksidecar/internal/api"
	"github.com/zksidecar/zksidecar/test/rig"
	"github.com/zksidecar/zksidecar/test/zktest"
)

// putProvider registers a URL by hand, as another program might have.
func putProvider(zk *zktest.Observer, service, provider string) {
	zk.Put("/dubbo/"+url.QueryEscape(service)+"/providers/"+url.QueryEscape(provider), "")
}

// The page is opened once. All that follows must reach it by itself.
func TestPageFollowsTheSidecar(t *testing.T) {
	t.Parallel()
	addr, chroot := zktest.Shared(t)
	zk, relay := zktest.Observe(t, addr+chroot), zktest.NewRelay(t, addr)
	b := startBrowser(t)

	steady, canary, dead := rig.StartService(t, rig.Loopback(21)), rig.StartService(t, rig.Loopback(22)), zktest.Addr(t)
	putProvider(zk, "billing", "http://"+steady.Addr+"/billing?weight=300")
	putProvider(zk, "billing", "http://"+canary.Addr+"/billing?weight=100&tags=canary&version=2.1.0")
	service, sidecar := rig.StartOrders(t, relay.Addr+chroot, rig.Loopback(11), "--watch=*", "--access-log")
	for range 40 {
		sidecar.Get("/billing/")
	}
	sidecar.AwaitInstances("orders", service.Addr)

	b.open("http://" + sidecar.Admin + "/")
	wantHeadline := func(tone, beginning string) {
		t.Helper()
		b.await("header."+tone+" h1", beginning)
		if first := b.text("body"); !strings.HasPrefix(first, beginning) {
			t.Errorf("the page begins with %.80q", first)
		}
		if printed := sidecar.Command("status").Stdout; !strings.HasPrefix(printed, beginning) {
			t.Errorf("status says:\n%s", printed)
		}
	}
	wantHeadline("good", "orders is getting traffic at "+service.Addr+".")
	b.await("[aria-label='Host service']", "/health passing 200 OK")
	b.await("[aria-label='Host service']", "/dubbo/orders/providers")
	b.await("[aria-label=Session]", sidecar.Status().Session.ID)
	b.await(".events", "registered service orders")
	b.checkLayout("healthy")
	traffic := sidecar.Status().Followed[0].Traffic
	b.await("tr", steady.Addr+" http 300 ")
	if events := b.text(".events"); traffic[0].Requests+traffic[1].Requests != 40 || strings.Contains(events, "request") {
		t.Errorf("40 requests left the traffic %v and the events %s", traffic, events)
	}

	// Selected text pauses its own part, and nothing else.
	b.eval(`getSelection().selectAllChildren(document.querySelector("[aria-label=Session] code"))`)
	service.SetHealthy(false)
	b.await("header.bad h1", "orders is not getting traffic")
	b.await("#host.paused", "passing")
	b.await(".events", "the last instances left service orders count 1 addresses ["+service.Addr+"]")
	if selected, label := b.eval(`getSelection()`), b.eval(`getComputedStyle(document.querySelector("#host"), "::after").content`); selected != relay.Addr+chroot || !strings.Contains(label, "paused") {
		t.Errorf("%q is selected, in a part that says %s", selected, label)
	}
	b.checkLayout("paused")
	b.resize(phoneWidth)
	if top := b.eval(`(top => parseFloat(top) > document.querySelector("h1").getBoundingClientRect().bottom || top)(getComputedStyle(document.querySelector("#host"), "::after").top)`); top != "true" {
		t.Errorf("on a phone, the label at %s covers the headline", top)
	}
	b.resize(deskWidth)
	b.eval(`getSelection().removeAllRanges()`)

	putProvider(zk, "billing", "http://"+dead+"/billing")
	zktest.Eventually(t, "the page shows an ejection and a rate", func() bool {
		sidecar.Get("/billing/")
		return strings.Contains(b.text("tr"), dead+" ejected") && strings.ContainsAny(b.text("td.rate"), "123456789")
	})
	wantHeadline("bad", "orders is not getting traffic: the check /health fails (503")
	b.await("samp.bad", "told to fail")
	b.await(".followed", "It has no instance")
	b.await(".followed", service.Addr+" fails its checks")
	b.checkLayout("failing")

	service.SetHealthy(true)
	sidecar.AwaitPhase(api.Registered)
	sidecar.AwaitInstances("orders", service.Addr)
	relay.Refuse()
	wantHeadline("warn", "orders gets traffic only from peers that already know it: ZooKeeper is unreachable")
	b.await("#notices", "Calls to followed services still work")
	b.await(".followed", "stale for")
	b.checkLayout("outage")
	if len(b.problems) > 0 {
		t.Errorf("the browser reports: %q", b.problems)
	}

	stale := sidecar.Status().Followed[0].StaleSince
	sidecar.Stop()
	sidecar.Start()
	wantHeadline("bad", "orders may still get traffic from peers that knew it before this start: ZooKeeper is unreachable")
	zktest.Eventually(t, "the saved peers are served", func() bool { return len(sidecar.Status().Followed) == 2 })
	if least, got := time.Since(stale).Seconds(), scrape(t, sidecar)[`stale_seconds{service="billing"}`]; got < least-0.01 || !sidecar.Status().Followed[0].StaleSince.Equal(stale) {
		t.Errorf("after a restart the peers are stale for %v s, not %v s", got, least)
	}

	b.press("Tab", 9)
	b.eval(`document.querySelector("footer a").focus()`)
	b.await("footer.paused", "JSON")
	sidecar.Kill()
	b.await("[role=alert]", "The sidecar does not answer")
	b.checkLayout("gone")
	sidecar.Start()
	zktest.Eventually(t, "the alert goes", func() bool { return b.text("[role=alert]") == "" })
}

func TestStaleAgeGoesOnAcrossAnUpgrade(t *testing.T) {
	t.Parallel()
	addr, chroot := zktest.Shared(t)
	relay, billing := zktest.NewRelay(t, addr), rig.StartService(t, rig.Loopback(21))
	putProvider(zktest.Observe(t, addr+chroot), "billing", "http://"+billing.Addr+"/")
	sidecar := rig.StartSidecar(t, relay.Addr+chroot)
	sidecar.AwaitInstances("billing", billing.Addr)
	relay.Refuse()
	zktest.Eventually(t, "the peers are stale", func() bool { return sidecar.Status().Followed[0].Stale })
	before := sidecar.Status().Followed[0].StaleSince
	sidecar.Upgrade()
	if after := sidecar.Status().Followed[0].StaleSince; !after.Equal(before) {
		t.Errorf("stale since %v before the upgrade, and since %v after it", before, after)
	}
}

func TestPageAndStatusKeepRegistryTextAsText(t *testing.T) {
	connect := rig.Parallel(t)
	const markup = `"><img src=x onerror=alert(1)><script>alert(2)</script>`
	const controls = "\x1b]0;title\a\u009b2J\u202egnp"
	zk, long := zktest.Observe(t, connect), strings.Repeat("w", 400)
	for name, text := range map[string]string{`<img src=x onerror="alert(3)">`: markup, "controls": controls, "long": long} {
		putProvider(zk, name, fmt.Sprintf("http://%s/x?tags=%s&version=%[2]s&group=%[2]s", zktest.Addr(t), text))
	}
	_, sidecar := rig.StartOrders(t, connect, rig.Loopback(11), "--watch=*")
	rig.Fetch(t, http.MethodPut, "http://"+sidecar.Admin+"/v1/maintenance?reason="+url.QueryEscape(markup+controls+long))
	zktest.Eventually(t, "all are followed", func() bool { return len(sidecar.Status().Followed) == 4 })

	b := startBrowser(t)
	b.open("http://" + sidecar.Admin + "/")
	check := func() {
		t.Helper()
		for selector, want := range map[string]string{"header": markup, ".label": markup, ".name": `<img src=x onerror="alert(3)">`, ".events": markup} {
			if got := b.text(selector); !strings.Contains(got, want) {
				t.Errorf("%s shows %s", selector, got)
			}
		}
		if n := b.count("img, main script"); n != "0" || len(b.problems) > 0 {
			t.Errorf("text became %s elements, and the browser reports: %q", n, b.problems)
		}
	}
	check()
	about := b.text("#about")
	zktest.Eventually(t, "the page has refreshed, by another way than it loaded", func() bool { return b.text("#about") != about })
	check()
	b.checkLayout("hostile")
	for where, text := range map[string]string{"the page": b.text("body"), "status": sidecar.Command("status").Stdout, "status --json": sidecar.Command("status", "--json").Stdout} {
		if strings.ContainsAny(text, "\x1b\a\u009b\u202e") || !strings.Contains(text, "gnp") {
			t.Errorf("%s shows %q", where, text)
		}
	}
	for _, view := range []string{"/fleet", "/"} {
		b.open("http://" + sidecar.Admin + view + "?q=" + url.QueryEscape(markup))
		b.click("a.name[href*='service=%3Cimg']")
		b.await(".label", markup)
		if n := b.count("img, main script"); n != "0" || len(b.problems) > 0 {
			t.Errorf("in %s, text became %s elements, and the browser reports: %q", view, n, b.problems)
		}
	}
}

func TestStatusNamesAnOperatorsRule(t *testing.T) {
	connect := rig.Parallel(t)
	service, sidecar := rig.StartOrders(t, connect, rig.Loopback(11))
	zktest.Observe(t, connect).Put("/dubbo/orders/configurators/"+url.QueryEscape("override://"+service.Addr+"/orders?category=configurators&disabled=true&group=zksidecar"), "")
	sidecar.AwaitPhase(api.Disabled)
	if got := sidecar.Status().Headline; got != "orders is not getting traffic: it is disabled by the rule at /dubbo/orders/configurators." {
		t.Error(got)
	}
}

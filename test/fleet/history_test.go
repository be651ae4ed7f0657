//go:build fleet

package fleet

import (
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/zksidecar/zksidecar/internal/fleet"
	"github.com/zksidecar/zksidecar/test/zktest"
)

func TestHistoryHasEachChange(t *testing.T) {
	w := newWorkstation(t)
	w.putProvider("orders", "127.0.1.1:80")
	w.putProvider("orders", "127.0.1.2:80")
	w.nodes.Put("/zksidecar/claims/v1/orders/primary", `{"version":1,"primary":"127.0.1.1:80","fenced":["127.0.1.2:80"]}`)
	server, chroot, _ := strings.Cut(w.zk, "/")
	relay := zktest.NewRelay(t, server)
	through := workstation{t, relay.Addr + "/" + chroot, w.nodes}
	start := time.Now().Add(-time.Second)
	var want []string
	for i, step := range [][2]string{
		{"disable orders 127.0.1.1:80 --reason=leak\x1b[2J", "disable: add 127.0.1.1:80 disabled by 0 at "},
		{"enable orders 127.0.1.1:80", "enable: remove 127.0.1.1:80 disabled by 0 at "},
		{"weight orders 127.0.1.1:80 5", "weight: add 127.0.1.1:80 weight 5"},
		{"weight orders 127.0.1.1:80 reset", "weight: remove 127.0.1.1:80 weight 5"},
		{"policy set orders sticky=cookie", "policy set: set sticky=cookie"},
		{"apply " + w.file("services: {orders: {policy: {sticky: source}}}"), "apply: set sticky=source (was cookie)"},
		{"policy unset orders sticky", "policy unset: unset sticky (was source)"},
		{"promote orders 127.0.1.2:80", "promote: promoted 127.0.1.2:80"},
	} {
		lost := relay.LoseReply(zktest.OpMulti)
		through.run(append(strings.Fields(step[0]), fmt.Sprint("--by=", i))...)
		<-lost
		want = append(want, fmt.Sprint(i, " ", step[1]))
	}
	// These change nothing, or nothing here.
	w.run("enable", "orders", "127.0.1.1:80")
	w.run("policy", "unset", "orders", "sticky")
	w.run("--dubbo-root=/staging", "policy", "set", "--force", "orders", "outliers=off")

	w.nodes.Remove("/dubbo/orders")
	entries := listJSON[fleet.Entry](w, "history", "orders")
	if len(entries) != len(want) {
		t.Fatalf("got %+v", entries)
	}
	for i, e := range entries {
		if got := fmt.Sprintf("%s %s: %s", e.Who, e.Command, e.Changes[0]); !strings.HasPrefix(got, want[i]) || e.At.Before(start) || e.At.After(time.Now()) {
			t.Errorf("got %q at %v, want %q", got, e.At, want[i])
		}
	}
	w.says(w.run("history", "orders"), "WHEN WHO COMMAND CHANGE", `leak\x1b[2J`, "Z 6 policy unset unset sticky (was source)")
	if staging := listJSON[fleet.Entry](w, "--dubbo-root=/staging", "history", "orders"); len(staging) != 1 {
		t.Errorf("staging has %+v", staging)
	}
	w.fails(1, "nothing: ", "history", "nothing")
}

func TestHistoryStaysBounded(t *testing.T) {
	w := newWorkstation(t)
	w.nodes.Put("/zksidecar/history/v1/orders", `{"version":1,"entries":[{"by":"first"}`+strings.Repeat(`,{"by":"ann","changes":["a"]}`, 49)+`]}`)
	text := "services:\n  orders:\n    overrides:\n"
	for n := range 300 {
		text += fmt.Sprintf("    - {address: '127.0.1.1:%d', weight: 1, reason: '%s'}\n", n+1, strings.Repeat("x", 200))
	}
	w.run("apply", w.file(text))
	entries := listJSON[fleet.Entry](w, "history", "orders")
	last := entries[len(entries)-1].Changes
	if size := len(w.nodes.Get("/zksidecar/history/v1/orders")); len(entries) != 50 || entries[0].Who != "ann" || size > 16<<10 || last[len(last)-1] != fmt.Sprintf("and %d more", 301-len(last)) {
		t.Errorf("%d entries in %d bytes, from %q to %q", len(entries), size, entries[0].Who, last)
	}
}

// ACLs that were made for release 264c79b may allow only the policy and the rules.
func TestAChangeNeedsNoRightToTheHistory(t *testing.T) {
	w := newWorkstation(t)
	w.putProvider("orders", "127.0.1.1:80")
	w.nodes.Put("/zksidecar/history/v1", "")
	w.run("node", "acl", "/zksidecar/history/v1", "world:anyone:rda")
	w.fails(0, "is not in the history of orders", "weight", "orders", "127.0.1.1:80", "5")
	w.fails(0, "is not in the history of orders", "policy", "set", "orders", "sticky=cookie")
	w.says(w.run("export"), "sticky: cookie", "weight: 5")
}

func TestPolicyEditsAtOneTimeAllStay(t *testing.T) {
	w := newWorkstation(t)
	words := []string{"failback=on", "last-resort=off", "max-requests=5", "outliers=off", "sticky=cookie", "tls=optional"}
	var editing sync.WaitGroup
	for _, word := range words {
		editing.Go(func() { w.fails(0, "", "policy", "set", "--force", "orders", word) })
	}
	editing.Wait()
	if got := w.run("policy", "get", "orders"); got != strings.Join(words, " ") || len(listJSON[fleet.Entry](w, "history", "orders")) != len(words) {
		t.Errorf("got %s, and %s", got, w.run("history", "orders"))
	}
}

//go:build operate

package operate

import (
	"context"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/miekg/dns"

	"github.com/zksidecar/zksidecar/internal/api"
	"github.com/zksidecar/zksidecar/test/rig"
	"github.com/zksidecar/zksidecar/test/zktest"
)

const configDir = "/dubbo/config/dubbo/"

func TestRoutingRulesHoldOnEveryWayInAndAreShown(t *testing.T) {
	rig.OnOwnHost(t, func(t *testing.T) {
		addr, chroot := zktest.Shared(t)
		zk, relay := zktest.Observe(t, addr+chroot), zktest.NewRelay(t, addr)
		normal, gray, barred := rig.StartService(t, rig.Loopback(21)), rig.StartService(t, rig.Loopback(22)), rig.StartService(t, rig.Loopback(23))
		for _, s := range []*rig.Service{normal, gray, barred} {
			putProvider(zk, "billing", "http://"+s.Addr+"/billing?application=shop")
		}
		zk.Put(configDir+"shop.tag-router", "tags: [{name: gray, addresses: ['"+gray.Addr+"']}]")
		zk.Put(configDir+"web.condition-router", "conditions: ['host = "+ownAddress+" & team = a => host != "+rig.Loopback(23)+"']")
		zk.Put(configDir+"shop.script-router", "script: '(function(){})()'")
		tunnel := zktest.Addr(t)
		sidecar := rig.NewSidecar(t, relay.Addr+chroot, slices.Concat(rig.Fast, rig.StartService(t, ownAddress).Flags("web", "--meta=team=a", "--upstream=billing=tcp://"+tunnel))...)
		install := sidecar.Install()
		sidecar.Start()
		onlyNormal := func(when string) {
			t.Helper()
			for range 20 {
				_, byHTTP := sidecar.Get("/billing/")
				answers := sidecar.Ask("udp", "billing.zk.local", dns.TypeA).Answer
				byTunnel, byAPI := getThroughTunnel(t, tunnel), sidecar.Instances("billing")
				if byHTTP != normal.Addr || byTunnel != normal.Addr || !slices.Equal(byAPI, []string{normal.Addr}) || len(answers) != 1 || !strings.HasSuffix(answers[0].String(), rig.Loopback(21)) {
					t.Fatalf("%s: HTTP %s, tunnel %s, API %v, DNS %v", when, byHTTP, byTunnel, byAPI, answers)
				}
			}
			if _, body := sidecar.Get("/gray.billing/"); body != gray.Addr {
				t.Errorf("%s: the selector gives %s", when, body)
			}
		}
		onlyNormal("at the start")
		sidecar.AwaitPhase(api.Registered)

		inLane, notObeyed := gray.Addr+": only for lane gray, by shop.tag-router", `shop.script-router is not obeyed: it is a "script" rule`
		_, page := rig.Fetch(t, http.MethodGet, "http://"+sidecar.Admin+"/")
		for text, want := range map[string][]string{
			sidecar.Command("status").Stdout:                                        {inLane, notObeyed, barred.Addr + ": web.condition-router says host = "},
			rig.Run(t, "instances", "billing", "--zk", addr+chroot).Stderr:          {inLane, notObeyed},
			rig.Run(t, "instances", "billing", "--all", "--zk", addr+chroot).Stderr: {"shop.tag-router: lane gray", notObeyed},
			page: {"only for lane gray", "web.condition-router says", "shop.script-router"},
		} {
			for _, words := range want {
				if !strings.Contains(text, words) {
					t.Errorf("%q is missing in:\n%s", words, text)
				}
			}
		}
		if findings := sidecar.Command("doctor", "billing").Stdout; !strings.Contains(findings, "shop.script-router is not obeyed") {
			t.Error(findings)
		}

		zk.Put(configDir+"shop.tag-router", "tags: [")
		isBroken := func() bool {
			return strings.Contains(sidecar.Command("status").Stdout, "its last good version stays in force")
		}
		zktest.Eventually(t, "the bad rule is named", isBroken)
		zktest.Eventually(t, "the rules are saved", func() bool {
			files, _ := filepath.Glob(sidecar.StateDir + "/peers/*/service-*")
			return slices.ContainsFunc(files, func(file string) bool {
				data, _ := os.ReadFile(file)
				return strings.Contains(string(data), "web.condition-router")
			})
		})
		sidecar.Stop()
		relay.Refuse()
		sidecar.Start()
		sidecar.AwaitInstances("billing", normal.Addr)
		onlyNormal("after a restart without ZooKeeper")
		sidecar.Kill()
		relay.Heal()
		sidecar.Start()
		onlyNormal("after a restart")
		zktest.Eventually(t, "the bad rule is named again", isBroken)
		install(rig.Binary(t))
		if result := sidecar.Command("upgrade"); result.Status != 0 {
			t.Fatalf("%+v", result)
		}
		onlyNormal("after an upgrade")
	})
}

func getThroughTunnel(t *testing.T, tunnel string) string {
	t.Helper()
	conn, err := new(net.Dialer).DialContext(context.Background(), "tcp", tunnel)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	_, _ = io.WriteString(conn, "GET / HTTP/1.0\r\n\r\n")
	reply, _ := io.ReadAll(conn)
	_, body, _ := strings.Cut(string(reply), "\r\n\r\n")
	return body
}

//go:build interop

package interop

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/miekg/dns"

	"github.com/zksidecar/zksidecar/test/rig"
)

func TestDubbo27ProvidersThatRegisterByApplicationOnlyResolveAndTakeCalls(t *testing.T) {
	t.Parallel()
	f := newFleet(t, "dubbo2")
	// The sidecar runs first, so it finds each node as that appears.
	sidecar := rig.StartSidecar(t, f.zk, "--watch", greeter)
	byApplication, report := "registry.address=zookeeper://"+f.zk+"?registry-type=service", "metadata-report.address=zookeeper://"+f.zk
	// The first has its mapping in the config center. It names no revision, since its registry has no id.
	eu := f.provider("eu", byApplication, report, "provider.group=eu", "provider.version=1.0.0", "provider.weight=10", "provider.token=s3cret")
	us := f.provider("us", byApplication+"&id=zk", report, "application.parameters=[{mapping-type:metadata}]", "provider.group=us", "provider.weight=20")
	awaitReady(eu.javaPeer, us.javaPeer)
	sidecar.AwaitInstances(greeter, eu.addr(), us.addr())
	if got := fmt.Sprint(f.nodes.Children(layout.Providers(greeter)), f.nodes.Children("/dubbo/config/mapping/"+greeter), f.nodes.Children("/dubbo/mapping/"+greeter)); got != "[] [eu] [us]" {
		t.Fatalf("the providers by interface and the two mappings are %s", got)
	}

	listing := strings.Join(strings.Fields(rig.Run(t, "instances", greeter, "--zk", f.zk).Stdout), " ")
	for _, want := range []string{eu.addr() + " dubbo 10 group=eu version=1.0.0", us.addr() + " dubbo 20 group=us"} {
		if !strings.Contains(listing, want) {
			t.Errorf("%q is not in %q", want, listing)
		}
	}
	if got := lookUp(t, sidecar, "eu.v1-0-0."+strings.ToLower(greeter)+".zk.local", dns.TypeSRV); len(got) != 1 || !strings.Contains(got[0], " "+eu.port+" ") {
		t.Errorf("DNS gives %q", got)
	}
	for _, name := range []string{"eu", "us"} {
		reply, err := http.Post("http://"+sidecar.Proxy+"/"+name+"."+greeter+"/whoIsThere", "application/json", strings.NewReader("[]"))
		must(t, err)
		body, _ := io.ReadAll(reply.Body)
		reply.Body.Close()
		if strings.TrimSpace(string(body)) != `"`+name+`"` {
			t.Errorf("%s answered %d %s", name, reply.StatusCode, body)
		}
	}

	eu.stdin.Close()
	sidecar.AwaitInstances(greeter, us.addr())
	if strings.Contains(sidecar.Output(), "s3cret") {
		t.Error("the token is in the log")
	}
}

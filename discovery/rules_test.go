package discovery

import (
	"fmt"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/zksidecar/zksidecar/registry"
	"github.com/zksidecar/zksidecar/test/zktest"
)

func override(host, params string) string {
	return "/dubbo/orders/configurators/" + url.QueryEscape("override://"+host+":80/orders?category=configurators&"+params)
}

func TestRulesApplyToHeldPeers(t *testing.T) {
	x := prepare(t)
	// Held peers are probed, so they get a port of the test's own.
	ownPort := strings.NewReplacer("%3A80%2F", fmt.Sprintf("%%3A%d%%2F", zktest.Port(t))).Replace
	disable := func(host string) string { return ownPort(override(host, "disabled=true")) }
	for _, host := range []string{"127.0.0.1", "127.0.0.2", "127.0.0.3"} {
		x.Put(ownPort(provider(host, "weight=1")), "")
	}
	x.Put(disable("127.0.0.3"), "")
	x.start()
	x.await("orders", "1 2")

	// The instances go, and so does the rule, as in a wiped ensemble.
	x.relay.Refuse()
	x.Remove("/dubbo")
	x.relay.Heal()
	zktest.Eventually(t, "the enabled ones are held", func() bool { return x.await("orders", "1 2").Endpoints[0].Held })

	x.Put(disable("127.0.0.1"), "")
	x.await("orders", "2")
	x.Remove(disable("127.0.0.1"))
	x.await("orders", "1 2")
}

func TestRuleForAnApplicationAppliesToItsCuratorInstances(t *testing.T) {
	x := prepare(t)
	x.Put("/services/orders/a", springNode("127.0.0.1", "UP"))
	x.Put("/services/orders/b", springNode("127.0.0.2", "UP"))
	x.Put(override("127.0.0.1", "disabled=true&application=orders"), "")
	x.Put(override("127.0.0.2", "disabled=true&application=another"), "")
	x.start()
	if got := x.await("orders", "2").Endpoints[0].Application; got != "" {
		t.Errorf("the instance shows the application %q", got)
	}
}

func TestWarmupEndsInTimeWhenTheTimestampIsAhead(t *testing.T) {
	x := prepare(t)
	ahead := time.Now().Add(time.Hour).UnixMilli()
	x.Put(provider("127.0.0.1", fmt.Sprintf("warmup=1000&timestamp=%d", ahead)), "")
	x.Put("/services/orders/a", fmt.Sprintf(`{"address":"127.0.0.2","port":80,"registrationTimeUTC":%d,"payload":{"metadata":{"warmup":"1000"}}}`, ahead))
	created := time.Now()
	x.start()
	zktest.Eventually(t, "both have their weight", func() bool {
		both := x.await("orders", "1 2").Endpoints
		return both[0].Weight == registry.DefaultWeight && both[1].Weight == registry.DefaultWeight
	})
	for _, e := range x.await("orders", "1 2").Endpoints {
		// A sidecar that starts later must not begin the warm-up again, and all must
		// agree on the order of the instances.
		if e.WarmupStart.After(created) || e.Started.UnixMilli() != ahead {
			t.Errorf("%s warms up from %v, and started at %v", e.Addr, e.WarmupStart, e.Started)
		}
	}
}

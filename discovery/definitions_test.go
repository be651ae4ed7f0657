package discovery

import (
	"fmt"
	"testing"

	"github.com/zksidecar/zksidecar/registry"
	"github.com/zksidecar/zksidecar/test/zktest"
)

func TestADefinitionFollowsItsNodeAndOutlastsAnOutage(t *testing.T) {
	x := prepare(t)
	x.start()
	const node = "/dubbo/metadata/a.Orders/1.0/eu/provider/shop"
	in := &registry.Instance{Application: "shop", Version: "1.0", Group: "eu"}
	await := func(want string) {
		t.Helper()
		zktest.Eventually(t, "the types of add are "+want, func() bool {
			definition := x.catalog.Definition(t.Context(), "a.Orders", in)
			return definition == nil && want == "unknown" || definition != nil && fmt.Sprint(definition.Methods["add"]) == want
		})
	}
	zktest.Eventually(t, "there is a session", func() bool { return x.tracker.client.Current() != nil })
	await("unknown")
	for _, parameter := range []string{"int", "long"} {
		x.Put(node, `{"methods":[{"name":"add","parameterTypes":["`+parameter+`"]}]}`)
		await("[{[" + parameter + "] }]")
	}

	x.relay.Refuse()
	zktest.Eventually(t, "the connection is lost", func() bool { return x.tracker.client.Current() == nil })
	x.Remove(node)
	await("[{[long] }]")
	x.relay.Heal()
	await("unknown")
}

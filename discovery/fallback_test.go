package discovery

import (
	"errors"
	"testing"

	"github.com/zksidecar/zksidecar/discovery/catalog"
	"github.com/zksidecar/zksidecar/registry"
	"github.com/zksidecar/zksidecar/test/zktest"
)

func TestAServiceWithAFallbackNeedsNoDirectory(t *testing.T) {
	x := prepare(t)
	x.Put(provider("127.0.0.1", ""), "")
	x.Put(registry.DefaultLayout.Policy("replica"), policyData("fallback", "orders"))
	x.Put(registry.DefaultLayout.Policy("removed"), policyData("sticky", "cookie"))
	x.Put(registry.Layout{Dubbo: "/other"}.Policy("elsewhere"), policyData("fallback", "orders"))
	x.start("replica")
	x.awaitFollowed("orders", "replica")
	if chosen, err := x.catalog.Resolve("replica", catalog.Request{}); err != nil || numbers(chosen) != "1" {
		t.Errorf("got %v, %v", chosen, err)
	}
	for _, name := range []string{"removed", "elsewhere"} {
		if _, err := x.catalog.Peek(name); !errors.Is(err, catalog.ErrUnknown) {
			t.Errorf("%s gives %v", name, err)
		}
	}
	x.Put(registry.DefaultLayout.Policy("removed"), policyData("fallback", "orders"))
	x.await("removed", "")
}

func TestAnExclusiveServiceNeverFallsBack(t *testing.T) {
	x := prepare(t)
	x.Put("/dubbo/orders/providers", "")
	x.Put(ordersPolicy, policyData("fallback", "other"))
	x.start("orders")
	x.awaitPolicy("fallback=other", "")

	primary := provider("127.0.0.1", "zksidecar_exclusive=true")
	x.Put(primary, "")
	x.awaitPolicy("", "exclusive")
	x.Put(registry.DefaultLayout.Primary("orders"), string(registry.PrimaryRecord{Changes: 1}.Encode()))
	x.Remove(primary)
	zktest.Eventually(t, "the primary has left", func() bool { return len(x.catalog.Snapshot("orders").Endpoints) == 0 })
	if x.catalog.Snapshot("orders").FallsBack() {
		t.Error("it falls back between two primaries")
	}
}

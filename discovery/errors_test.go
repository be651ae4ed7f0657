package discovery

import (
	"fmt"
	"testing"

	"github.com/zksidecar/zksidecar/test/zktest"
)

// errorCodes are ZooKeeper's "throttled", and one that no release has.
var errorCodes = []int32{-127, -199}

func TestFailedReadKeepsTheLastValueAndIsRetried(t *testing.T) {
	for _, code := range errorCodes {
		for _, op := range []zktest.Op{zktest.OpGetData, zktest.OpChildren} {
			t.Run(fmt.Sprint(code, " on ", op), func(t *testing.T) {
				x := prepare(t)
				x.Put("/services/orders/a", springNode("127.0.0.1", "UP"))
				x.relay.RefusePersistentWatches(op == zktest.OpChildren) // or nothing would be listed
				x.start()
				x.await("orders", "1")
				before := x.relay.Traffic().Requests[op]
				x.relay.Fail(op, 3, code)
				x.Put("/services/orders/b", springNode("127.0.0.2", "UP"))
				x.Put("/services/orders/a", springNode("127.0.0.1", "up"))
				zktest.Eventually(t, "both are known", func() bool {
					chosen, err := x.catalog.Peek("orders")
					if err != nil || len(chosen.Endpoints) == 0 || numbers(chosen)[0] != '1' {
						t.Fatalf("the first instance has vanished: %v", err)
					}
					return numbers(chosen) == "1 2" && chosen.Snapshot.Problem == "" && x.relay.Traffic().Requests[op] > before+3
				})
			})
		}
	}
}

func TestFirstAnswerIsWholeDespiteFailedReads(t *testing.T) {
	for _, code := range errorCodes {
		t.Run(fmt.Sprint(code), func(t *testing.T) {
			x := prepare(t)
			x.Put("/dubbo/billing", "")
			x.Put("/services/orders/a", springNode("127.0.0.1", "UP"))
			x.Put("/services/orders/b", springNode("127.0.0.2", "UP"))
			x.relay.Fail(zktest.OpChildren, 1, code)
			x.relay.Fail(zktest.OpGetData, 1, code)
			x.start("orders")
			zktest.Eventually(t, "there are names", func() bool {
				names, known := x.catalog.Names()
				if known && len(names) != 2 {
					t.Fatalf("the names are %q", names)
				}
				return known
			})
			zktest.Eventually(t, "there is a snapshot", func() bool { return x.catalog.Snapshot("orders") != nil })
			// On a machine so busy that the first query cannot wait, it must say what it lacks.
			if snap := x.catalog.Snapshot("orders"); len(snap.Endpoints) != 2 && snap.Problem == "" {
				t.Errorf("%+v", snap.Listing)
			}
			x.await("orders", "1 2")
		})
	}
}

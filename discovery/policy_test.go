package discovery

import (
	"slices"
	"strings"
	"testing"

	"github.com/go-zookeeper/zk"

	"github.com/zksidecar/zksidecar/registry"
	"github.com/zksidecar/zksidecar/test/zktest"
)

var ordersPolicy = registry.DefaultLayout.Policy("orders")

func policyData(key, value string) string {
	return `{"version":1,"keys":{"` + key + `":"` + value + `"}}`
}

// awaitPolicy waits for a policy to be in force, with or without a problem.
func (x *tracked) awaitPolicy(want, problem string) {
	x.t.Helper()
	zktest.Eventually(x.t, "the policy is "+want+" "+problem, func() bool {
		snap := x.catalog.Snapshot("orders")
		return snap != nil && snap.Policy.String() == want && strings.Contains(snap.PolicyProblem, problem) && (snap.PolicyProblem == "") == (problem == "")
	})
}

func TestPolicyIsFollowed(t *testing.T) {
	for name, rootPerms := range map[string]int32{"no root": 0, "open root": zk.PermAll, "root that may not be listed": zk.PermAll &^ zk.PermRead} {
		t.Run(name, func(t *testing.T) {
			x := prepare(t)
			x.Put(provider("127.0.0.1", ""), "")
			if rootPerms != 0 {
				x.Put(registry.PolicyRoot, "")
				if _, err := x.Conn.SetACL(x.Chroot+registry.PolicyRoot, zk.WorldACL(rootPerms), -1); err != nil {
					t.Fatal(err)
				}
			}
			x.start()
			x.await("orders", "1")
			if rootPerms&zk.PermRead != 0 && slices.Contains(x.watches(), ordersPolicy) {
				t.Error("a service without a policy costs a watch")
			}
			x.Put(ordersPolicy, policyData("split", "canary:5"))
			x.awaitPolicy("split=canary:5", "")
			x.Put(ordersPolicy, policyData("split", "canary:500"))
			x.awaitPolicy("split=canary:5", "0 to 100")
			x.Put(ordersPolicy, policyData("sticky", "cookie"))
			x.awaitPolicy("sticky=cookie", "")
			x.Remove(ordersPolicy)
			x.awaitPolicy("", "")
			x.Put(ordersPolicy, policyData("sticky", "source"))
			x.awaitPolicy("sticky=source", "")
			if problem := x.tracker.Problem(); problem != "" {
				t.Error(problem)
			}
		})
	}
}

func TestFirstAnswerHasThePolicyDespiteFailedReads(t *testing.T) {
	x := prepare(t)
	x.Put(provider("127.0.0.1", ""), "")
	x.Put(ordersPolicy, policyData("sticky", "cookie"))
	x.relay.Fail(zktest.OpGetData, 2, -1)
	x.start()
	if got := x.await("orders", "1").Snapshot.Policy.String(); got != "sticky=cookie" {
		t.Errorf("the first snapshot has the policy %q", got)
	}
}

func TestPolicyTurnsTheLastResortOff(t *testing.T) {
	x := prepare(t)
	nodes := x.marked(1)
	x.start()
	x.await("orders", "1")
	x.Remove(nodes[1])
	x.awaitLastResorts("1")
	x.Put(ordersPolicy, policyData("last-resort", "off"))
	x.awaitLastResorts("")
}

package registrar_test

import (
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/zksidecar/zksidecar/registry"
	"github.com/zksidecar/zksidecar/registry/format"
	"github.com/zksidecar/zksidecar/test/zktest"
)

const rulesDir = "/dubbo/a.B/configurators"

var dubbo2Provider = providersDir + "/" + registry.JavaEscape("dubbo://127.0.0.1:4/a.B?release=2.7.23")

// withConsumer returns a fixture with the directory that a consumer makes.
func withConsumer(t *testing.T, delay time.Duration) fixture {
	f := newFixture(t)
	f.consumerDelay = delay
	f.Put(rulesDir, "")
	return f
}

func (f fixture) awaitRules(n int) (rules []string) {
	f.t.Helper()
	zktest.Eventually(f.t, "the number of rules is right", func() bool {
		rules = f.Children(rulesDir)
		return len(rules) == n
	})
	return rules
}

func (f fixture) stat(dir string) *zk.Stat {
	f.t.Helper()
	_, stat, err := f.Conn.Exists(f.Chroot + dir)
	if err != nil {
		f.t.Fatal(err)
	}
	return stat
}

// awaitRuleWritten cannot miss a rule that has already gone.
func (f fixture) awaitRuleWritten() {
	f.t.Helper()
	zktest.Eventually(f.t, "a rule has been written", func() bool { return f.stat(rulesDir).Cversion > 0 })
}

// awaitNodeThenRuleGone also checks that there has been only one rule.
func (f fixture) awaitNodeThenRuleGone() {
	f.t.Helper()
	f.await()
	f.awaitRules(0)
	if rules := f.stat(rulesDir); rules.Pzxid < f.stat(ownDir).Pzxid {
		f.t.Error("the rule went before the node")
	} else if rules.Cversion != 2 {
		f.t.Errorf("the rules changed %d times", rules.Cversion)
	}
}

func TestRuleComesBeforeTheNodeGoesAndOutlastsIt(t *testing.T) {
	const delay = 300 * time.Millisecond
	f := withConsumer(t, delay)
	f.sidecar(1)
	joined := time.Now()
	f.Put(dubbo2Provider, "")
	f.await()
	nodeWent := time.Since(joined)
	f.awaitNodeThenRuleGone()
	if ruleWent := time.Since(joined); nodeWent < delay || ruleWent < 2*delay {
		t.Errorf("the node went after %v, and the rule after %v", nodeWent, ruleWent)
	}
}

// An outage can also make the node late.
func TestRuleOutlastsANodeThatGoesLate(t *testing.T) {
	const delay = 50 * time.Millisecond
	f := withConsumer(t, delay)
	f.sidecar(1)
	f.setACL(ownDir, zk.WorldACL(zk.PermAll&^zk.PermDelete))
	f.Put(dubbo2Provider, "")
	f.awaitRuleWritten()
	time.Sleep(6 * delay)
	f.setACL(ownDir, zk.WorldACL(zk.PermAll))
	f.awaitNodeThenRuleGone()
}

func TestRuleFollowsTheGroupAndVersion(t *testing.T) {
	f := withConsumer(t, time.Hour)
	r, _ := f.sidecar(1)
	f.Put(dubbo2Provider, "")
	first := f.awaitRules(1)[0]
	r.SetDesired(registration(registry.Param{Key: "group", Value: "eu"}, registry.Param{Key: "version", Value: "1.0"}))
	node := slices.DeleteFunc(f.awaitRules(2), func(node string) bool { return node == first })[0]
	if text, _ := url.QueryUnescape(node); !strings.HasSuffix(text, "&group=eu&version=1.0") {
		t.Errorf("the rule %s is not for our consumers", text)
	}
	if rule, err := format.ParseOverride(node); err != nil || rule.Host != "" {
		t.Errorf("a sidecar reads the rule as %+v, %v", rule, err)
	}
}

func TestRuleGoesAfterADrain(t *testing.T) {
	f := withConsumer(t, 300*time.Millisecond)
	r, _ := f.sidecar(1)
	f.Put(dubbo2Provider, "")
	f.awaitRuleWritten()
	r.Withdraw(registry.CauseDrain)
	f.awaitNodeThenRuleGone()
}

func TestRuleGoesAtOnceIfTheNodeMayStay(t *testing.T) {
	f := withConsumer(t, time.Hour)
	f.sidecar(1)
	f.sidecar(2)
	for range 2 {
		f.Put(dubbo2Provider, "")
		f.awaitRules(2)
		f.Remove(dubbo2Provider)
		f.awaitRules(0)
		f.await("127.0.0.1:1", "127.0.0.1:2")
	}
}

func TestDrainDoesNotWaitForConsumersToMove(t *testing.T) {
	f := withConsumer(t, time.Hour)
	r, _ := f.sidecar(1)
	f.Put(dubbo2Provider, "")
	f.awaitRules(1)
	r.Withdraw(registry.CauseDrain)
	f.confirm(r)
	if len(f.Children(ownDir)) != 0 || len(f.Children(rulesDir)) != 1 {
		t.Errorf("the nodes are %q, and the rules are %q", f.Children(ownDir), f.Children(rulesDir))
	}
}

func TestRuleGoesAfterItsWriterHasStopped(t *testing.T) {
	f := withConsumer(t, 500*time.Millisecond)
	_, stop := f.sidecar(1)
	f.Put(dubbo2Provider, "")
	f.awaitRuleWritten()
	stop()
	f.awaitRules(0)
}

func TestNodeGoesAtOnceIfTheRuleIsRefused(t *testing.T) {
	f := withConsumer(t, time.Hour)
	f.setACL(rulesDir, zk.WorldACL(zk.PermRead))
	f.sidecar(1)
	f.Put(dubbo2Provider, "")
	f.await()
	f.Put(providersDir+"/"+registry.JavaEscape("dubbo://127.0.0.1:5/a.B?application=shop&release=3.3.6"), "")
	f.Put("/services/shop/127.0.0.1:5", "")
	f.Put(mappingNode, "shop")
	f.await("127.0.0.1:1")
}

func TestPredecessorsNodeGoesThoughOursIsRefused(t *testing.T) {
	f := withConsumer(t, time.Second)
	f.Put(dubbo2Provider, "")
	f.Put(ownDir+"/127.0.0.1:1", "")
	f.Put(mappingNode, "shop")
	f.setACL(mappingNode, zk.WorldACL(zk.PermRead))
	f.sidecar(1)
	f.await()
	f.awaitRules(0)
}

//go:build machines

package machines

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/zksidecar/zksidecar/test/rig"
)

func TestKubernetes(t *testing.T) {
	env := startCluster(t)
	zk := newRegistry(t)
	apply := func(t *testing.T, port string) {
		// In the emulator, the command of a probe or a hook can take many seconds to start.
		manifest := strings.NewReplacer(":2181", port, "replicas: 3", "replicas: 2",
			"timeoutSeconds: 5", "timeoutSeconds: 60", "{seconds: 7}", "{seconds: 45}", "PeriodSeconds: 40", "PeriodSeconds: 120",
		).Replace(read(t, checkout(t, "examples/kubernetes/orders.yaml")))
		outside(t, "kubectl apply -f "+rig.TempFile(t, "orders.yaml", manifest), env)
	}
	// Each pod is "ADDRESS READY RESTARTS", where the last two are the sidecar's.
	const listPods = `get pods -o jsonpath='{range .items[*]}{.status.podIP} {.status.initContainerStatuses[0].ready} {.status.initContainerStatuses[0].restartCount}{"\n"}{end}'`
	const rolledOut = "rollout status deployment orders --watch=false"
	port := strings.TrimPrefix(zk.connect, outsideIP)

	// This puts ZKSIDECAR_PORT=tcp://... into every pod.
	outside(t, "kubectl create service clusterip zksidecar --tcp 8055", env)
	apply(t, port)
	awaitKubectl(t, env, rolledOut, "successfully")
	first := zk.awaitCount("orders", 2)
	ipOf := func(addr string) string { return strings.TrimSuffix(addr, ":8080") }
	wantFirstPods := func(t *testing.T) {
		wantText(t, outside(t, "kubectl "+listPods, env), ipOf(first[0])+" true 0", ipOf(first[1])+" true 0")
	}

	t.Run("a wrong --zk stops a rollout at its first pod", func(t *testing.T) {
		apply(t, ":1")
		awaitKubectl(t, env, `get pods -o jsonpath='{.items[*].status.containerStatuses[0].ready}'`, "true true true")
		awaitKubectl(t, env, "get events", "Readiness probe failed: HTTP probe failed with statuscode: 503")
		wantFirstPods(t)
		wantText(t, outside(t, "kubectl "+rolledOut, env), "1 out of 2 new replicas")
		apply(t, port)
		await(t, func() error {
			if pods := outside(t, "kubectl "+listPods, env); strings.Count(pods, "\n") != 1 {
				return fmt.Errorf("the pods are:\n%s", pods)
			}
			return nil
		})
		zk.awaitInstances("orders", first...)
	})

	t.Run("an outage leaves pods ready", func(t *testing.T) {
		zk.relay.Refuse()
		zk.awaitCount("orders", 0) // the sessions have expired, which takes longer than three probes
		for _, addr := range first {
			if body, err := fetch(http.MethodGet, "http://"+ipOf(addr)+":8055/readyz"); err != nil {
				t.Errorf("%v: %s", err, body)
			}
		}
		wantFirstPods(t)
		zk.relay.Heal()
		zk.awaitInstances("orders", first...)
		wantFirstPods(t)
	})

	t.Run("a pod that turns healthy during preStop stays out", func(t *testing.T) {
		leaving := first[0]
		tell(t, leaving, "/break")
		zk.awaitCount("orders", 1)
		outside(t, "kubectl delete pod --wait=false --field-selector status.podIP="+ipOf(leaving), env)
		awaitReply(t, "http://"+ipOf(leaving)+":8055/v1/status", "POST /v1/drain") // among its events
		tell(t, leaving, "/mend")
		await(t, func() error {
			if slices.Contains(zk.instances("orders"), leaving) {
				t.Fatal("it has registered again")
			}
			if pods := outside(t, "kubectl "+listPods, env); strings.Contains(pods, ipOf(leaving)+" ") {
				return fmt.Errorf("the pods are:\n%s", pods)
			}
			return nil
		})
	})

	t.Run("the patch makes the sidecar the name server", func(t *testing.T) {
		outside(t, "kubectl scale deployment orders --replicas 1; kubectl patch deployment orders --patch-file examples/kubernetes/dns-patch.yaml", env)
		awaitKubectl(t, env, rolledOut, "successfully")
		awaitOutput(t, `pod=$(pgrep -nx orders); grep 127.0.0.1 /proc/$pod/root/etc/resolv.conf
			for name in orders.zk.local zookeeper.default.svc.cluster.local; do nsenter -n -t $pod busybox nslookup -type=a $name 127.0.0.1; done`, outsideIP)
	})
}

// tell sends one of the sample service's commands to an instance.
func tell(t *testing.T, addr, command string) {
	t.Helper()
	if _, err := fetch(http.MethodPost, "http://"+addr+command); err != nil {
		t.Fatal(err)
	}
}

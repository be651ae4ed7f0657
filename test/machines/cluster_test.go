//go:build machines

package machines

import (
	"flag"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/zksidecar/zksidecar/test/rig"
	"github.com/zksidecar/zksidecar/test/zktest"
)

var withKubernetes = flag.Bool("kubernetes", false, "also run the slower cases that need a cluster")

const (
	clusterDNS = "10.96.0.10"
	kubeconfig = `
apiVersion: v1
kind: Config
current-context: test
contexts: [{name: test, context: {cluster: test, user: test}}]
clusters: [{name: test, cluster: {server: "https://` + outsideIP + `:6443", insecure-skip-tls-verify: true}}]
users: [{name: test, user: {token: test}}]
`
)

// startCluster runs Kubernetes with the guest as its one node, and returns the environment for kubectl.
func startCluster(t *testing.T) (env string) {
	if !*withKubernetes {
		t.Skip("run `make machines KUBERNETES=yes`")
	}
	buildImages(t)
	config := rig.TempFile(t, "kubeconfig", kubeconfig)
	env = "KUBECONFIG=" + config
	dir := filepath.Dir(config)
	start := func(program, flags string) {
		rig.NewProcess(t, append([]string{zktest.NeedProgram(t, program)}, strings.Fields(flags)...)...).Start()
	}
	outside(t, `cd "$DIR"; openssl genrsa -out key 2048; echo test,test,test,system:masters >tokens`, "DIR="+dir)
	start("etcd", "--data-dir "+dir+"/etcd")
	start("kube-apiserver", fmt.Sprintf(`--etcd-servers http://127.0.0.1:2379 --advertise-address %s --cert-dir %s --token-auth-file %[2]s/tokens
		--service-account-key-file %[2]s/key --service-account-signing-key-file %[2]s/key --service-account-issuer test
		--service-cluster-ip-range 10.96.0.0/24 --disable-admission-plugins ServiceAccount`, outsideIP, dir))
	awaitKubectl(t, env, "get --raw /readyz", "ok")
	start("kube-controller-manager", "--leader-elect=false --secure-port 0 --node-monitor-grace-period 10m --kubeconfig "+config)
	start("kube-scheduler", "--leader-elect=false --secure-port 0 --kubeconfig "+config)

	outside(t, "ip address replace "+clusterDNS+"/32 dev lo")
	serveNames(t, clusterDNS, "zookeeper.default.svc.cluster.local")
	startNode(t)
	awaitKubectl(t, env, "get node guest", " Ready")
	t.Cleanup(func() {
		if output, _ := tryOutside("kubectl get pods -o wide; kubectl get events | tail -n 30", env); t.Failed() {
			t.Log(output)
		}
	})
	return env
}

// startNode gives the kubelet a containerd of its own, so that Docker's stays as it is.
func startNode(t *testing.T) {
	put(t, "/opt/node/kubelet", read(t, zktest.NeedProgram(t, "kubelet")))
	put(t, "/opt/node/kubeconfig", kubeconfig)
	put(t, "/opt/node/containerd.toml", `
version = 2
root = "/opt/node/containerd"
state = "/run/node"
grpc.address = "/run/node/socket"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "pause"
cni = {bin_dir = "/usr/lib/cni", conf_dir = "/opt/node/cni"}
`)
	put(t, "/opt/node/cni/pods.conf", `{"cniVersion": "0.4.0", "name": "pods", "type": "bridge", "isDefaultGateway": true, "ipMasq": true,
		"ipam": {"type": "host-local", "subnet": "10.244.0.0/24"}}`)
	put(t, "/opt/node/kubelet.yaml", `
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix:///run/node/socket
clusterDNS: [`+clusterDNS+`]
clusterDomain: cluster.local
resolvConf: ""
imageGCHighThresholdPercent: 100
authentication: {webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
`)
	standIn(t, "pause", "sleep 86400")
	onCleanup(t, `journalctl --no-pager -n 20 -u kubelet; tail -n 15 /var/log/pods/*/zksidecar/*; systemctl stop kubelet
		ctr="ctr -a /run/node/socket -n k8s.io"; for id in $($ctr tasks ls -q); do $ctr tasks rm --force $id; done
		systemctl stop node; iptables -P FORWARD DROP`)
	sh(t, `iptables -P FORWARD ACCEPT
		systemd-run --collect --unit node -p Type=notify -p Delegate=yes containerd --config /opt/node/containerd.toml
		docker save pause zksidecar orders | ctr -a /run/node/socket -n k8s.io images import -
		systemd-run --collect --unit kubelet /opt/node/kubelet --config /opt/node/kubelet.yaml --kubeconfig /opt/node/kubeconfig`)
}

// awaitKubectl runs kubectl until it succeeds and prints text.
func awaitKubectl(t *testing.T, env, args, text string) {
	t.Helper()
	await(t, func() error {
		if output, err := tryOutside("kubectl "+args, env); err != nil || !strings.Contains(output, text) {
			return fmt.Errorf("kubectl %s: want success and %q, got:\n%s", args, text, output)
		}
		return nil
	})
}

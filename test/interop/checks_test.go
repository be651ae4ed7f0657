//go:build interop

package interop

import (
	"crypto/tls"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/go-zookeeper/zk"

	"github.com/zksidecar/zksidecar/test/zktest"

	"github.com/zksidecar/zksidecar/internal/api"
	"github.com/zksidecar/zksidecar/test/rig"
)

func TestDefaultCheckDeregistersAFrozenProvider(t *testing.T) {
	for _, c := range []struct{ module, protocol string }{{"dubbo2", "dubbo"}, {"dubbo3", "dubbo"}, {"dubbo3", "tri"}} {
		t.Run(c.module+" "+c.protocol, func(t *testing.T) {
			f := &fleet{t: t, module: c.module, zk: rig.Parallel(t)}
			p := f.unregistered("ours", "protocol.name="+c.protocol)
			awaitReady(p.javaPeer)
			sidecar := f.sidecarFor(p, "--protocol", c.protocol, "--check-timeout=1s", "--fall=1")
			sidecar.AwaitPhase(api.Registered)
			p.child.Signal(syscall.SIGSTOP)
			sidecar.AwaitPhase(api.Unhealthy)
			p.child.Signal(syscall.SIGCONT)
			sidecar.AwaitPhase(api.Registered)
			if c.protocol == "tri" {
				sidecar.Stop()
				f.sidecarFor(p, "--protocol=tri", "--check=/"+greeter+"/whoIsThere").AwaitPhase(api.Registered)
			}
		})
	}
}

func TestRotatedAuthoritiesNeedNoRestart(t *testing.T) {
	t.Parallel()
	old, next := rig.Issue(t, "old authority", nil), rig.Issue(t, "next authority", nil)
	pair, err := tls.LoadX509KeyPair(next.CertFile, next.KeyFile)
	must(t, err)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	server.TLS = &tls.Config{Certificates: []tls.Certificate{pair}}
	server.StartTLS()
	defer server.Close()
	zooKeeper := startSecured(t, zooKeeper39(t), next, zk.WorldACL(zk.PermAll), "ssl.clientAuth=none")

	// A check verifies only a URL with a host name. This one is in the sidecar's own DNS.
	names := rig.StartSidecar(t, zooKeeper.connect, "--zk-tls-ca", next.CertFile, "--service=web", "--port=80", "--check=exec:true", "--rise=1")
	names.AwaitInstances("web", "127.0.0.1:80")
	check := strings.Replace(server.URL, "127.0.0.1", "web.zk.local.", 1)
	sidecar := rig.StartSidecar(t, zooKeeper.connect, append(rig.Fast, "--zk-tls-ca", old.CertFile, "--upstream-ca", old.CertFile,
		"--dns-forward", names.DNS, "--service=orders", "--port=80", "--check", check, "--check-header=Host: 127.0.0.1")...)
	zktest.Eventually(t, "neither server is trusted", func() bool {
		status := sidecar.Status()
		return strings.Contains(status.Session.Problem, "--zk-tls-ca") && strings.Contains(status.Services[0].Checks[0].Output, "--upstream-ca")
	})

	rotated, err := os.ReadFile(next.CertFile)
	must(t, err)
	must(t, os.WriteFile(old.CertFile, rotated, 0o600))
	if result := sidecar.Command("reload"); result.Status != 0 || strings.Contains(result.Stdout, "restart") {
		t.Errorf("%+v", result)
	}
	sidecar.AwaitPhase(api.Registered)
}

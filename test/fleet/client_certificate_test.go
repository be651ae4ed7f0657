//go:build fleet

package fleet

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/zksidecar/zksidecar/test/rig"
	"github.com/zksidecar/zksidecar/test/zktest"
)

// mutualTLSConf closes each connection after one request, and answers with the client's name.
const mutualTLSConf = `daemon off; master_process off; pid nginx.pid; error_log stderr; events {}
http {
  access_log off; keepalive_timeout 0;
  client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp; uwsgi_temp_path tmp; scgi_temp_path tmp;
  ssl_certificate %s; ssl_certificate_key %s;
  server { listen %s ssl; ssl_client_certificate %s; ssl_verify_client on; location / { return 200 $ssl_client_s_dn; } }
  server { listen %s ssl; ssl_client_certificate %s; ssl_verify_client optional; location / { return 200 "anyone"; } }
}`

func TestNginxThatAsksForAClientCertificate(t *testing.T) {
	w, nginx := newWorkstation(t), zktest.NeedProgram(t, "nginx")
	authority, foreign := rig.Issue(t, "ours", nil), rig.Issue(t, "foreign", nil)
	server, client := rig.Issue(t, "server", authority), rig.Issue(t, "first", authority)
	strict, open := zktest.Addr(t), zktest.Addr(t)
	conf := rig.TempFile(t, "nginx.conf", fmt.Sprintf(mutualTLSConf, server.CertFile, server.KeyFile, strict, authority.CertFile, open, foreign.CertFile))
	rig.NewProcess(t, nginx, "-e", "stderr", "-p", filepath.Dir(conf), "-c", conf).Start()
	start := func(name, addr string) *rig.Sidecar {
		_, port, _ := net.SplitHostPort(addr)
		return rig.StartSidecar(t, w.zk, "--service", name, "--advertise=127.0.0.1", "--port", port, "--protocol=https", "--check=/health",
			"--drain-delay=0s", "--upstream-ca", authority.CertFile, "--upstream-cert", client.CertFile, "--upstream-key", client.KeyFile)
	}
	sidecar := start("strict", strict)
	start("open", open)
	sidecar.AwaitInstances("strict", strict)
	sidecar.AwaitInstances("open", open)
	expect := func(service, want string) {
		t.Helper()
		if status, body := sidecar.Get("/" + service + "/"); status != http.StatusOK || !strings.Contains(body, want) {
			t.Errorf("%s gave %d %s, want %s", service, status, body, want)
		}
	}
	expect("strict", "CN=first")
	expect("open", "anyone")

	_, port, _ := net.SplitHostPort(strict)
	without := rig.StartSidecar(t, w.zk, "--service=without", "--advertise=127.0.0.1", "--port", port, "--protocol=https", "--check=/health")
	without.AwaitOutput("--upstream-cert")

	renewed := rig.Issue(t, "second", authority)
	for _, step := range []struct{ from, to, want string }{
		{renewed.CertFile, client.CertFile, "CN=first"}, // the key does not match yet
		{renewed.KeyFile, client.KeyFile, "CN=second"},
	} {
		if err := os.Rename(step.from, step.to); err != nil {
			t.Fatal(err)
		}
		expect("strict", step.want)
	}
}

//go:build clients

package clients

import (
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/zksidecar/zksidecar/internal/api"
	"github.com/zksidecar/zksidecar/test/rig"
	"github.com/zksidecar/zksidecar/test/zktest"
)

// checkAt starts a sidecar for the service at a loopback address.
func checkAt(t *testing.T, zk, addr string, flags ...string) *rig.Sidecar {
	_, port, _ := net.SplitHostPort(addr)
	return rig.StartSidecar(t, zk, slices.Concat([]string{"--service=shop", "--port", port, "--check-interval=100ms", "--drain-delay=0s"}, flags)...)
}

// awaitAdvice waits until the sidecar's status has the text, and then stops the sidecar.
func awaitAdvice(t *testing.T, s *rig.Sidecar, text string) {
	t.Helper()
	zktest.Eventually(t, "the status has "+text, func() bool { return strings.Contains(s.Status().Headline, text) })
	t.Log(s.Status().Headline)
	s.Stop()
}

// bodyAcrossAStop sends SIGTERM to the sidecar while a response is open, and returns its body.
func bodyAcrossAStop(t *testing.T, s *rig.Sidecar, url string) string {
	t.Helper()
	s.AwaitPhase(api.Registered)
	response, err := rig.Client.Get(url)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	s.Signal(syscall.SIGTERM)
	body, err := io.ReadAll(response.Body)
	if status := s.Wait(); err != nil || status != 0 {
		t.Errorf("the response ended with %v, and the sidecar with status %d", err, status)
	}
	return string(body)
}

func TestNodeClusterSurvivesTheDefaultCheckAndFinishesItsRequests(t *testing.T) {
	zk, addr := rig.Parallel(t), zktest.Addr(t)
	_, port, _ := net.SplitHostPort(addr)
	s := checkAt(t, zk, addr, "--", zktest.NeedProgram(t, "node"), "testdata/cluster.js", port)
	if body := bodyAcrossAStop(t, s, "http://"+addr+"/slow"); body != "finished" {
		t.Errorf("the open request got %q", body)
	}
}

func TestDjangoIsRegisteredWithTheFlagsThatItsFailedChecksName(t *testing.T) {
	zk, addr := rig.Parallel(t), zktest.Addr(t)
	django := rig.NewProcess(t, zktest.NeedProgram(t, "django-admin"), "runserver", "--noreload", "--pythonpath=testdata", "--settings=django_site", addr)
	django.Env = []string{"PYTHONDONTWRITEBYTECODE=1"}
	django.Start()
	flags := []string{"--check=/health"}
	awaitAdvice(t, checkAt(t, zk, addr, flags...), "--check-header 'Host: NAME'")
	flags = append(flags, "--check-header=Host: shop.example.com")
	awaitAdvice(t, checkAt(t, zk, addr, flags...), "from "+addr+", Location: /health/; if this status means healthy, give --check-status 2xx,301")
	checkAt(t, zk, addr, append(flags, "--check-status=2xx,301")...).AwaitPhase(api.Registered)
}

// nginxCommand runs nginx in the foreground with the given servers, and files in dir.
func nginxCommand(t *testing.T, dir, servers string) []string {
	config := "daemon off; user root; pid pid; events {} http { access_log off; root .;\n"
	for _, kind := range []string{"client_body", "proxy", "fastcgi", "uwsgi", "scgi"} {
		config += kind + "_temp_path " + kind + ";\n"
	}
	return []string{zktest.NeedProgram(t, "nginx"), "-p", dir, "-e", "stderr", "-c", rig.TempFile(t, "nginx.conf", config+servers+"}")}
}

func TestNginxFinishesItsRequestsWithItsOwnStopSignal(t *testing.T) {
	zk, addr, dir := rig.Parallel(t), zktest.Addr(t), t.TempDir()
	file := strings.Repeat("x", 300_000)
	if err := os.WriteFile(filepath.Join(dir, "slow"), []byte(file), 0o644); err != nil {
		t.Fatal(err)
	}
	nginx := nginxCommand(t, dir, "server { listen "+addr+"; limit_rate 100k; }")
	s := checkAt(t, zk, addr, append([]string{"--stop-signal=QUIT", "--"}, nginx...)...)
	if body := bodyAcrossAStop(t, s, "http://"+addr+"/slow"); body != file {
		t.Errorf("the open request got %d of %d bytes", len(body), len(file))
	}
}

func TestApacheFinishesItsRequestsWithItsOwnStopSignal(t *testing.T) {
	zk, addr, dir := rig.Parallel(t), zktest.Addr(t), t.TempDir()
	slow := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, "begin ")
		_ = http.NewResponseController(w).Flush()
		time.Sleep(2 * time.Second)
		_, _ = io.WriteString(w, "end")
	}))
	defer slow.Close()
	config := fmt.Sprintf("ServerName localhost\nListen %s\nPidFile %s/pid\nErrorLog %[2]s/log\nUser #65534\nGroup #65534\n", addr, dir)
	for _, module := range []string{"mpm_event", "authz_core", "proxy", "proxy_http"} {
		config += fmt.Sprintf("LoadModule %s_module /usr/lib/apache2/modules/mod_%[1]s.so\n", module)
	}
	config += "ProxyPass /slow " + slow.URL + "/\n"
	s := checkAt(t, zk, addr, "--stop-signal=WINCH", "--", zktest.NeedProgram(t, "apache2"), "-DFOREGROUND", "-d", dir, "-f", rig.TempFile(t, "apache.conf", config))
	if body := bodyAcrossAStop(t, s, "http://"+addr+"/slow"); body != "begin end" {
		t.Errorf("the open request got %q", body)
	}
}

func TestPHPFPMFinishesItsRequestsWithItsOwnStopSignal(t *testing.T) {
	zk, addr, front := rig.Parallel(t), zktest.Addr(t), zktest.Addr(t)
	// The signal ends a sleep early, so the script goes by the clock.
	script := rig.TempFile(t, "slow.php", `<?php echo "begin "; flush(); for ($end = time() + 3; time() < $end;) usleep(10000); echo "end";`)
	startNginx(t, "server { listen "+front+"; location / { fastcgi_pass "+addr+"; fastcgi_buffering off; "+
		"fastcgi_param REQUEST_METHOD GET; fastcgi_param SCRIPT_FILENAME "+script+"; } }")
	zktest.Eventually(t, "nginx listens", func() bool {
		conn, err := net.Dial("tcp", front)
		return err == nil && conn.Close() == nil
	})
	config := rig.TempFile(t, "fpm.conf", "error_log = /dev/null\nprocess_control_timeout = 20s\n[www]\nlisten = "+addr+"\npm = static\npm.max_children = 1\n")
	s := checkAt(t, zk, addr, "--protocol=tcp", "--stop-signal=QUIT", "--", phpFPM(t), "-n", "--nodaemonize", "--allow-to-run-as-root", "-y", config)
	if body := bodyAcrossAStop(t, s, "http://"+front+"/"); body != "begin end" {
		t.Errorf("the open request got %q", body)
	}
}

// phpFPM finds the program, whose name on Debian ends in PHP's version.
func phpFPM(t *testing.T) string {
	version := rig.Output(t, zktest.NeedProgram(t, "php"), "-r", `echo PHP_MAJOR_VERSION, ".", PHP_MINOR_VERSION;`)
	return zktest.NeedProgram(t, "php-fpm"+version)
}

func TestNginxThatNeedsAServerNameIsRegistered(t *testing.T) {
	zk, addr := rig.Parallel(t), zktest.Addr(t)
	source := httptest.NewTLSServer(nil) // only for its certificate
	source.Close()
	key, err := x509.MarshalPKCS8PrivateKey(source.TLS.Certificates[0].PrivateKey)
	if err != nil {
		t.Fatal(err)
	}
	pair := rig.TempFile(t, "pair.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: source.Certificate().Raw}))+
		string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
	rig.NewProcess(t, nginxCommand(t, t.TempDir(), fmt.Sprintf(`
		server { listen %[1]s ssl default_server; ssl_reject_handshake on; }
		server { listen %[1]s ssl; server_name shop.example.com; ssl_certificate %[2]s; ssl_certificate_key %[2]s; return 204; }`, addr, pair))...).Start()
	flags := []string{"--protocol=https", "--check=/health"}
	awaitAdvice(t, checkAt(t, zk, addr, flags...), "--check-header 'Host: NAME'")
	checkAt(t, zk, addr, append(flags, "--check-header=Host: shop.example.com")...).AwaitPhase(api.Registered)
}

package e2e

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/go-zookeeper/zk"

	"github.com/zksidecar/zksidecar/internal/api"
	"github.com/zksidecar/zksidecar/test/rig"
	"github.com/zksidecar/zksidecar/test/zktest"
)

// startFromFile starts a sidecar on a file's text. reload replaces that text.
func startFromFile(t *testing.T, connect, text string, flags ...string) (s *rig.Sidecar, reload func(text string) rig.Result) {
	t.Helper()
	file := rig.TempFile(t, "sidecar.yaml", text)
	s = rig.StartSidecar(t, connect, append(flags, "--config", file, "--check-interval=100ms", "--drain-delay=0s")...)
	return s, func(text string) rig.Result {
		if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		return s.Command("reload")
	}
}

const alwaysUp = "service: orders\ncheck: exec:true\n"

func TestReloadRefusesAnEmptyFile(t *testing.T) {
	s, reload := startFromFile(t, rig.Parallel(t), alwaysUp+"port: 80")
	if result := reload(""); result.Status != 2 || len(s.Status().Services) != 1 {
		t.Errorf("%+v", result)
	}
	if result := reload("services: []"); result.Status != 0 || len(s.Status().Services) != 0 {
		t.Errorf("%+v", result)
	}
}

func TestDrainAndMaintenanceFollowAServiceThatMoves(t *testing.T) {
	s, reload := startFromFile(t, rig.Parallel(t), alwaysUp+"port: 80")
	s.Command("drain")
	reload(alwaysUp + "port: 81")
	s.AwaitPhase(api.Drained)

	s.Command("maint", "on")
	for _, move := range []string{"port: 82", "port: 83\nadvertise-port: 82"} {
		reload(alwaysUp + move)
		s.Kill()
		s.Start()
		s.AwaitPhase(api.InMaintenance)
	}
	s.Command("maint", "off")
	reload(alwaysUp + "port: 81")
	s.AwaitInstances("orders", "127.0.0.1:81")
}

func TestHeartbeatFollowsAServiceThatMoves(t *testing.T) {
	const beating = "service: orders\ncheck: ttl:1h\n"
	s, reload := startFromFile(t, rig.Parallel(t), beating+"port: 80")
	rig.Fetch(t, http.MethodPost, "http://"+s.Admin+"/v1/heartbeat")
	reload(beating + "port: 81")
	s.AwaitInstances("orders", "127.0.0.1:81")
}

func TestResumeWaitsForANewHeartbeat(t *testing.T) {
	s, _ := startFromFile(t, rig.Parallel(t), "service: orders\ncheck: ttl:1h\nport: 80")
	beat := func() {
		rig.Fetch(t, http.MethodPost, "http://"+s.Admin+"/v1/heartbeat")
		s.AwaitPhase(api.Registered)
	}
	beat()
	s.Command("drain")
	s.Command("resume")
	zktest.Eventually(t, "the check has run", func() bool { return !s.Status().Services[0].Checks[0].At.IsZero() })
	if check := s.Status().Services[0].Checks[0]; check.Passed {
		t.Errorf("the heartbeat from before the drain counts: %+v", check)
	}
	beat()
}

func TestResumeCanWaitForRegistration(t *testing.T) {
	s, _ := startFromFile(t, rig.Parallel(t), "services:\n- {service: up, port: 80, check: 'exec:true'}\n- {service: down, port: 81, check: 'exec:false'}\n")
	if got := s.Command("drain"); got.Status != 0 || !strings.Contains(got.Stderr, "every service of this sidecar: up, down") {
		t.Errorf("drain: %+v", got)
	}
	if got := s.Command("resume", "--service=up", "--wait=1m"); got.Status != 0 || s.Status().Services[0].Phase != api.Registered {
		t.Errorf("a healthy service: %+v", got)
	}
	if got := s.Command("resume", "--wait=300ms"); got.Status != 124 || !strings.Contains(got.Stderr, "down is not") {
		t.Errorf("a failing service: %+v", got)
	}
}

func TestRemovalIsTriedUntilZooKeeperTakesIt(t *testing.T) {
	connect := rig.Parallel(t)
	o := zktest.Observe(t, connect)
	permit := func(perms int32) {
		if _, err := o.Conn.SetACL(o.Chroot+providers, zk.WorldACL(perms), -1); err != nil {
			t.Fatal(err)
		}
	}
	s, reload := startFromFile(t, connect, alwaysUp+"port: 80", "--session-timeout=4s")
	s.AwaitPhase(api.Registered)
	permit(zk.PermAll &^ zk.PermDelete)
	s.Command("maint", "on")
	zktest.Eventually(t, "status says that the node is still there", func() bool {
		return strings.Contains(s.Status().Headline, "may still get traffic")
	})
	reload("services: []")
	permit(zk.PermAll)
	s.AwaitInstances("orders")
}

func TestCommandsForAllServicesCoverThoseAddedLater(t *testing.T) {
	connect := rig.Parallel(t)
	services := func(names ...string) string {
		text := "check: exec:true\nservices:\n"
		for _, name := range names {
			text += "- {service: " + name + ", port: 80}\n"
		}
		return text
	}
	s, reload := startFromFile(t, connect, services("a"))
	wantPhases := func(want string) {
		t.Helper()
		zktest.Eventually(t, "the phases are "+want, func() bool {
			var phases []string
			for _, service := range s.Status().Services {
				phases = append(phases, string(service.Phase))
			}
			return strings.Join(phases, " ") == want
		})
	}
	s.Command("drain")
	reload(services("a", "b"))
	wantPhases("drained drained")
	s.Command("resume")

	s.Command("maint", "on")
	s.Command("maint", "off", "--service=a")
	s.Command("maint", "off", "--service=b")
	reload(services("a", "b", "x"))
	wantPhases("registered registered registered")

	s.Command("maint", "on", "--reason=new disk")
	reload(services("a", "b", "c"))
	wantPhases("maintenance maintenance maintenance")
	s.Command("maint", "off", "--service=b")
	s.Kill()
	rig.StartSidecar(t, connect, "--state-dir", s.StateDir, "--service=neighbour", "--port=80", "--check=exec:true", "--rise=1").AwaitPhase(api.Registered)
	if err := os.WriteFile(s.Args[slices.Index(s.Args, "--config")+1], []byte(services("a", "b", "c", "d")), 0o600); err != nil {
		t.Fatal(err)
	}
	s.Start()
	wantPhases("maintenance registered maintenance maintenance")
	if got := s.Status().Services[3].Summary; !strings.Contains(got, "new disk") {
		t.Error(got)
	}

	s.Command("maint", "off")
	s.Kill()
	s.Start()
	reload(services("a", "b", "c", "d", "e"))
	s.AwaitPhase(api.Registered)
}

func TestReloadGivesTheBalancerARotatedAuthority(t *testing.T) {
	connect := rig.Parallel(t)
	server := httptest.NewTLSServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer server.Close()
	encode := func(der []byte) string {
		return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))
	}
	public, private, _ := ed25519.GenerateKey(nil)
	old, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{}, &x509.Certificate{}, public, private)
	if err != nil {
		t.Fatal(err)
	}
	file := rig.TempFile(t, "ca.pem", encode(old))
	addr := server.Listener.Addr().String()
	zktest.Observe(t, connect).Put(providers+"/"+url.QueryEscape("https://"+addr+"/orders"), "")
	s := rig.StartSidecar(t, connect, "--upstream-ca", file)
	s.AwaitInstances("orders", addr)
	if status, body := s.Get("/orders/"); status != http.StatusBadGateway {
		t.Fatalf("with the old authority: %d %s", status, body)
	}
	if err := os.WriteFile(file, []byte(encode(server.Certificate().Raw)), 0o600); err != nil {
		t.Fatal(err)
	}
	if result := s.Command("reload"); result.Status != 0 {
		t.Fatalf("%+v", result)
	}
	if status, body := s.Get("/orders/"); status != http.StatusOK {
		t.Errorf("with the new authority: %d %s", status, body)
	}
}

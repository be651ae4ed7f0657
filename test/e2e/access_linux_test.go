package e2e

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/zksidecar/zksidecar/internal/api"
	"github.com/zksidecar/zksidecar/test/rig"
	"github.com/zksidecar/zksidecar/test/zktest"
)

const (
	nobody = 65534
	// unnamed is a user that /etc/passwd lacks.
	unnamed = 54321
)

// curlAs prepares a curl that prints each reply, and then a line with its status.
func curlAs(t *testing.T, uid uint32, args ...string) *exec.Cmd {
	t.Helper()
	if os.Geteuid() != 0 {
		t.Skip("only root can run curl as another user")
	}
	cmd := exec.CommandContext(t.Context(), zktest.NeedProgram(t, "curl"), append([]string{"-s", "-m", "30", "-w", "\n%{http_code}"}, args...)...)
	cmd.Env = []string{}
	cmd.Dir = "/"
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uid, Gid: uid}}
	return cmd
}

// wantAs requests a route such as "POST /v1/drain", and returns the reply's body.
func wantAs(t *testing.T, uid uint32, addr, route string, want int, args ...string) string {
	t.Helper()
	method, path, _ := strings.Cut(route, " ")
	output, err := curlAs(t, uid, append(args, "-X", method, "http://"+addr+path)...).Output()
	if err != nil || !strings.HasSuffix(string(output), "\n"+strconv.Itoa(want)) {
		t.Errorf("%s as user %d: want %d, got %s (%v)", route, uid, want, output, err)
	}
	return string(output)
}

func TestOtherUsersMayLookButNotControl(t *testing.T) {
	s := rig.StartSidecar(t, rig.Parallel(t), append([]string{"--service=orders", "--port=80", "--check=ttl:1h"}, rig.Fast...)...)
	wantAs(t, nobody, s.Admin, "POST /v1/heartbeat", http.StatusNoContent)
	s.AwaitInstances("orders", "127.0.0.1:80")
	for _, route := range []string{
		"GET /", "GET /fleet", "GET /healthz", "GET /metrics", "GET /v1/status", "GET /v1/services/orders", "GET /v1/prometheus",
		"POST /v1/locks/job", "POST /v1/counters/visits",
	} {
		wantAs(t, nobody, s.Admin, route, http.StatusOK)
	}
	for _, route := range []string{"POST /v1/drain", "POST /v1/resume", "PUT /v1/maintenance", "DELETE /v1/maintenance", "POST /v1/reload", "POST /v1/upgrade", "GET /v1/tail"} {
		if body := wantAs(t, nobody, s.Admin, route, http.StatusForbidden); !strings.Contains(body, "--admin-allow nobody") {
			t.Errorf("%s: %s", route, body)
		}
	}
	wantAs(t, nobody, s.Admin, "POST /v1/drain", http.StatusForbidden, "-H", "Zksidecar-User: 0")
	// Java, too, reaches an IPv4 address from an IPv6 socket.
	mapped := "[::ffff:" + strings.Replace(s.Admin, ":", "]:", 1)
	if body := wantAs(t, nobody, mapped, "POST /v1/drain", http.StatusForbidden); !strings.Contains(body, "--admin-allow nobody") {
		t.Error(body)
	}
	if got := phases(s); got != "registered" {
		t.Error(got)
	}
	mustSucceed(t, s.Command("maint", "on"))
	s.AwaitOutput(`request="POST /v1/locks/job" user=nobody`)
	s.AwaitOutput(`request="PUT /v1/maintenance" user=root`)
}

func TestCredentialsAreLentOnlyToAllowedUsers(t *testing.T) {
	s, write, _ := startInstalled(t, rig.Parallel(t), "", "--zk-auth-file", rig.TempFile(t, "auth", "blue:secret"))
	wantAs(t, 0, s.Admin, "PUT /v1/config/private", http.StatusCreated, "-d", "value")
	for _, route := range []string{"GET /v1/config/private", "POST /v1/locks/job", "GET /v1/counters/visits", "POST /v1/ids/order", "GET /fleet"} {
		wantAs(t, nobody, s.Admin, route, http.StatusForbidden)
	}
	wantAs(t, nobody, s.Admin, "GET /v1/prometheus", http.StatusOK)

	const yes, no = http.StatusOK, http.StatusForbidden
	for _, c := range []struct {
		allow           string
		nobody, unnamed int
	}{
		{`[nobody]`, yes, no}, {`[daemon, 54321]`, no, yes}, {`["@65534"]`, yes, no}, {`["@daemon"]`, no, no}, {`"*"`, yes, yes}, {`[]`, no, no},
	} {
		write("admin-allow: " + c.allow)
		mustSucceed(t, s.Command("reload"))
		wantAs(t, nobody, s.Admin, "GET /v1/config/private", c.nobody)
		wantAs(t, unnamed, s.Admin, "GET /v1/config/private", c.unnamed)
	}
	write("admin-allow: no-such-user")
	if result := s.Command("reload"); result.Status != 2 || !strings.Contains(result.Stderr, "no-such-user") {
		t.Errorf("%+v", result)
	}
}

func TestTheBalancerLendsNobodyItsUser(t *testing.T) {
	connect := rig.Parallel(t)
	raw, siblingsRaw := zktest.Addr(t), zktest.Addr(t)
	s := rig.NewSidecar(t, connect, "--service=admin", "--check=exec:true", "--upstream=admin=tcp://"+raw)
	_, port, _ := net.SplitHostPort(s.Admin)
	s.Args = append(s.Args, "--port="+port)
	s.Start()
	s.AwaitInstances("admin", s.Admin)
	rig.StartSidecar(t, connect, "--upstream=admin=tcp://"+siblingsRaw).AwaitInstances("admin", s.Admin)

	for _, addr := range []string{raw, siblingsRaw} {
		wantAs(t, nobody, addr, "GET /healthz", http.StatusOK)
		wantAs(t, nobody, addr, "PUT /v1/maintenance", http.StatusForbidden)
	}
	wantAs(t, nobody, "admin.zk.local", "PUT /v1/maintenance", http.StatusForbidden, "--proxytunnel", "--proxy", s.Proxy, "-H", "Host: localhost")
	wantAs(t, nobody, s.Proxy, "PUT /admin/v1/maintenance", http.StatusForbidden)
	s.AwaitPhase(api.Registered)
}

// The second request uses the connection of the first, which the old process has accepted.
func TestTheOldProcessPassesOnWhoAsked(t *testing.T) {
	connect := rig.Parallel(t)
	for allow, want := range map[string]string{"[]": "--admin-allow nobody", "[nobody]": "\n204"} {
		settings := fmt.Sprintf("%sport: %d\nadmin-allow: ", alwaysUp, 80+len(allow))
		s, write, _ := startInstalled(t, connect, settings+"nobody")
		s.AwaitPhase(api.Registered)
		write(settings + allow)
		output, err := curlAs(t, nobody, "-X", "POST", fmt.Sprintf("http://%s/v1/{upgrade,resume}", s.Admin)).Output()
		if err != nil || !strings.Contains(string(output), "old_pid") || !strings.Contains(string(output), want) {
			t.Errorf("with %s: %s (%v)", allow, output, err)
		}
		if allow != "[]" {
			s.AwaitOutput(`request="POST /v1/resume" user=nobody`)
		}
	}
}

//go:build dist

package dist

import (
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/miekg/dns"

	"github.com/zksidecar/zksidecar/internal/api"
	"github.com/zksidecar/zksidecar/registry"
	"github.com/zksidecar/zksidecar/test/rig"
	"github.com/zksidecar/zksidecar/test/zktest"
)

// unit maps the keys of a file in examples/systemd to their values' words.
type unit map[string][]string

func readUnit(t *testing.T, name string) unit {
	text := strings.ReplaceAll(read(t, checkout(t, "examples/systemd/"+name)), "\\\n", "")
	u := unit{}
	for _, match := range regexp.MustCompile(`(?m)^(\w+)=-?\+?(.*)$`).FindAllStringSubmatch(text, -1) {
		u[match[1]] = append(u[match[1]], strings.Fields(match[2])...)
	}
	return u
}

// start does what systemd does for a unit of Type=notify.
func (u unit) start(t *testing.T) (commands program, main *rig.Process, awaitState func(string)) {
	if limit, _ := strconv.Atoi(u["TimeoutStopSec"][0]); time.Duration(limit)*time.Second <= stopTime(t, registry.FormatCurator) || u["KillMode"][0] != "mixed" || u["Type"][0] != "notify" {
		t.Errorf("this unit would cut a stop short: %v", u)
	}
	if !slices.Equal(u["StartLimitIntervalSec"], []string{"0"}) {
		t.Error("systemd would stop restarting this unit after five quick failures")
	}
	socket, err := net.ListenPacket("unixgram", "@"+u["StateDirectory"][0])
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { socket.Close() })
	awaitState = func(want string) {
		t.Helper()
		state := make([]byte, 1024)
		_ = socket.SetReadDeadline(time.Now().Add(time.Minute))
		n, _, err := socket.ReadFrom(state)
		for err == nil && strings.HasPrefix(string(state[:n]), "STATUS=") {
			n, _, err = socket.ReadFrom(state)
		}
		if err != nil || string(state[:n]) != want {
			t.Fatalf("want %s, got %s, %v", want, state[:n], err)
		}
	}
	commands = program{t: t, env: append(u["Environment"], "NOTIFY_SOCKET="+socket.LocalAddr().String(), "STATE_DIRECTORY="+t.TempDir())}
	main = commands.start(u["ExecStart"]...)
	awaitState("READY=1")
	return commands, main, awaitState
}

func TestSystemdUnits(t *testing.T) {
	onDeployedHost(t, func(t *testing.T, zk *zktest.Observer) {
		rig.Build(t, "examples/orders")
		t.Setenv("PATH", filepath.Dir(rig.Binary(t))+":"+os.Getenv("PATH"))
		rig.ReplaceFile(t, "/etc/resolv.conf", "nameserver 127.0.0.53\n")
		settings := read(t, checkout(t, "examples/systemd/zksidecar.yaml"))
		file := rig.TempFile(t, "zksidecar.yaml", settings)
		host := readUnit(t, "zksidecar.service")
		host["Environment"][0] = strings.Replace(host["Environment"][0], "/etc/zksidecar/zksidecar.yaml", file, 1)
		host["Environment"][1] = strings.Replace(host["Environment"][1], "/run/zksidecar", t.TempDir(), 1)
		commands, first, awaitHostState := host.start(t)

		_, orders, awaitState := readUnit(t, "orders.service").start(t)
		awaitOrders(t, "http://127.0.0.1:8054/orders/")
		dropIn := readUnit(t, "resolved.conf.d/zksidecar.conf")
		for _, domain := range dropIn["Domains"] {
			reply, err := dns.Exchange(new(dns.Msg).SetQuestion("orders."+domain[1:]+".", dns.TypeA), netip.MustParseAddrPort(dropIn["DNS"][0]).String())
			if err != nil || !strings.Contains(reply.String(), "\tA\t"+ownAddress) {
				t.Errorf("%s gives %v, %v", domain, reply, err)
			}
		}

		// The commented example in the settings, beside the drop-in for its unit.
		program{t: t}.start("orders", "-listen", ":8081")
		example := strings.Index(settings, "#services:")
		if err := os.WriteFile(file, []byte(settings[:example]+strings.ReplaceAll(settings[example:], "#", "")), 0o600); err != nil {
			t.Fatal(err)
		}
		commands.mustRun(host["ExecReload"][1:]...) // the first is the package's script, which may be missing
		awaitNodes(t, zk, "billing", 1)
		commands.mustRun("zksidecar", "upgrade")
		status, err := api.Fetch[api.Status](t.Context(), api.Client{Addr: netip.MustParseAddrPort("127.0.0.1:8055")}, http.MethodGet, "/v1/status")
		if err != nil || status.PID == first.PID() {
			t.Fatalf("the first process still serves, or none: %v", err)
		}
		awaitHostState("MAINPID=" + strconv.Itoa(status.PID))
		// systemd does not wait for a main process that is another's child.
		if strings.Contains(read(t, fmt.Sprintf("/proc/%d/status", status.PID)), fmt.Sprintf("PPid:\t%d\n", first.PID())) {
			t.Error("the new process is a child of the old one")
		}
		billing := readUnit(t, "billing.service.d/zksidecar.conf")
		if text := read(t, checkout(t, "examples/systemd/billing.service.d/zksidecar.conf")); strings.Count(text, "=-+zksidecar") != 2 {
			t.Error("the drop-in's commands would run as the service's user, whom the sidecar refuses")
		}
		draining := program{t: t}.start(billing["ExecStop"]...)

		stopsInOrder(t, zk, orders)
		awaitState("STOPPING=1")

		if status, nodes := draining.Wait(), zk.Children("/dubbo/billing/providers"); status != 0 || len(nodes) > 0 {
			t.Errorf("ExecStop gave status %d, and left %v", status, nodes)
		}
		program{t: t}.mustRun(billing["ExecStartPost"]...)
		awaitNodes(t, zk, "billing", 1)
	})
}

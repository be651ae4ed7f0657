//go:build clients

package clients

import (
	"net"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/zksidecar/zksidecar/internal/api"
	"github.com/zksidecar/zksidecar/test/rig"
	"github.com/zksidecar/zksidecar/test/zktest"
)

// TestMariaDBDoesNotBlockOurHost needs an address other than loopback, which MariaDB exempts.
func TestMariaDBDoesNotBlockOurHost(t *testing.T) {
	rig.OnOwnHost(t, func(t *testing.T) {
		const addr = "10.0.0.5:3306"
		// MariaDB counts errors only for a host whose name lookup gives a definite answer.
		rig.ReplaceFile(t, "/etc/hosts", "127.0.0.1 localhost "+rig.Output(t, "hostname")+"\n10.0.0.5 app.example.com\n")
		data := t.TempDir()
		rig.Output(t, "mariadb-install-db", "--no-defaults", "--datadir="+data, "--innodb-log-file-size=4M", "--skip-test-db")
		server := rig.NewProcess(t, zktest.NeedProgram(t, "mariadbd"), "--no-defaults", "--user=root", "--datadir="+data,
			"--innodb-log-file-size=4M", "--socket="+data+"/socket", "--init-file="+rig.TempFile(t, "init.sql", "CREATE USER app;\n"))
		server.Start()
		server.AwaitOutput("ready for connections")
		query := func(sql string) string {
			output, _ := exec.Command(zktest.NeedProgram(t, "mariadb"), "--no-defaults", "-h10.0.0.5", "-uapp", "-Nse", sql).CombinedOutput()
			return strings.Join(strings.Fields(string(output)), " ")
		}

		d := newDirectory(t)
		d.list("db", 100, addr)
		zk, chroot, _ := strings.Cut(d.connect, "/")
		relay := zktest.NewRelay(t, zk)
		caller := rig.StartSidecar(t, relay.Addr+"/"+chroot, "--watch=db", "--session-timeout=1s")
		caller.AwaitInstances("db", addr)
		probesArrive := func(what string, n int) {
			before := connectionsOpened(t)
			zktest.Eventually(t, what, func() bool { return connectionsOpened(t) >= before+n })
			// A probe that the scheduler pauses for 200 ms is seen, which can happen on a busy machine.
			got := query("SELECT variable_value FROM information_schema.global_status WHERE variable_name = 'aborted_connects'")
			if seen, err := strconv.Atoi(got); err != nil || seen > n/5 {
				t.Fatalf("after %d %s, MariaDB's count of aborted connections is %s", n, what, got)
			}
		}
		relay.Stall()
		probesArrive("probes of a stale peer", 20)
		caller.Kill()
		sidecar := rig.StartSidecar(t, d.connect, "--service=db", "--advertise=10.0.0.5", "--port=3306", "--protocol=tcp", "--check-interval=10ms")
		sidecar.AwaitPhase(api.Registered)
		probesArrive("tcp checks", 100)

		// Ordinary connections do get the host blocked, so this server could have shown the fault.
		zktest.Eventually(t, "MariaDB blocks the host", func() bool {
			for range 110 {
				if conn, err := net.Dial("tcp", addr); err == nil {
					_, _ = conn.Read(make([]byte, 256)) // the greeting, so that they are counted one by one
					conn.Close()
				}
			}
			return strings.Contains(query("SELECT 1"), "is blocked")
		})
	})
}

// connectionsOpened counts the connections that programs in this namespace have tried to open.
func connectionsOpened(t *testing.T) int {
	snmp, err := os.ReadFile("/proc/net/snmp")
	match := regexp.MustCompile(`Tcp: \d+ \d+ \d+ -1 (\d+)`).FindSubmatch(snmp) // ActiveOpens
	if match == nil {
		t.Fatalf("no count in %q: %v", snmp, err)
	}
	n, _ := strconv.Atoi(string(match[1]))
	return n
}

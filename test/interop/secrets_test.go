//go:build interop

package interop

import (
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/go-zookeeper/zk"

	"github.com/zksidecar/zksidecar/internal/api"
	"github.com/zksidecar/zksidecar/test/rig"
	"github.com/zksidecar/zksidecar/test/zktest"
)

// Every secret in this test holds this word, which no encoding here changes.
const secret = "s3cret"

func TestSecretsStayOutOfEverythingThatASidecarShows(t *testing.T) {
	t.Parallel()
	acl := zk.DigestACL(zk.PermAll, "blue", secret+"-zk")
	_, hash, _ := strings.Cut(acl[0].ID, ":")
	s := startSecured(t, zktest.Options{}, nil, acl)
	s.flags = authFile(t, "blue:"+secret+"-zk")
	writeSecretNodes(t, s.root)

	orders := rig.StartService(t, "127.0.0.11")
	settings := slices.Concat(s.flags, rig.Fast, orders.Flags("orders",
		"--format=both", "--meta=token="+secret+"-own", "--zk-acl=digest:"+acl[0].ID+":cdrwa",
		"--check=http://probe:"+secret+"-check@"+orders.Addr+"/health", "--check=exec:true -p"+secret, "--watch=*", "--log-level=debug", "--access-log"))
	sidecar := rig.StartSidecar(t, s.connect, settings...)
	sidecar.AwaitPhase(api.Registered)
	sidecar.AwaitInstances("billing", "127.0.0.21:1", "127.0.0.22:1")
	if node := s.root.Children(chroot + layout.Providers("orders"))[0]; !strings.Contains(node, secret) {
		t.Fatalf("our token is not in %s, so this test would prove nothing", node)
	}

	check := func(where, text string) {
		t.Helper()
		if text == "" {
			t.Errorf("%s is empty", where)
		}
		for line := range strings.Lines(text) {
			if strings.Contains(line, secret) || strings.Contains(line, hash) {
				t.Errorf("%s has a secret: %s", where, line)
			}
		}
	}
	checkAll := func() {
		t.Helper()
		for _, route := range []string{"/", "/metrics", "/v1/status", "/v1/services", "/v1/services/billing", "/v1/services/billing/pick", "/v1/services/orders"} {
			_, body := rig.Fetch(t, http.MethodGet, "http://"+sidecar.Admin+route)
			check(route, body)
		}
		_, body := sidecar.Get("/billing/")
		check("the balancer's error", body)
		for _, line := range []string{"status", "status --json"} {
			result := sidecar.Command(strings.Fields(line)...)
			check(line, result.Stdout+result.Stderr)
		}
		doctor := "doctor --admin=" + sidecar.Admin
		for _, line := range []string{"services", "services --json", "instances billing", "instances billing --json", "instances orders", doctor, doctor + " billing"} {
			p := s.command(t, line, s.flags)
			p.Wait()
			check(line, p.Output())
		}
	}
	checkAll()

	// Errors are where names get quoted. Have ZooKeeper refuse to delete our node,
	// and then to create it.
	dir := chroot + layout.Providers("orders")
	_, err := s.root.Conn.SetACL(dir, zk.WorldACL(zk.PermRead), -1)
	must(t, err)
	orders.SetHealthy(false)
	sidecar.AwaitOutput("delete " + layout.Providers("orders"))
	checkAll()
	s.root.Remove(dir + "/" + s.root.Children(dir)[0])
	orders.SetHealthy(true)
	sidecar.AwaitOutput("create " + layout.Providers("orders"))
	checkAll()

	sidecar.Stop()
	check("the log", sidecar.Output())
	state := readTree(t, sidecar.StateDir)
	check("the state", state)
	if !strings.Contains(state, "127.0.0.21") {
		t.Errorf("the state lacks the peers: %s", state)
	}

	for _, flags := range [][]string{
		append(settings, "--check-config"),
		{"--service=a", "--port=1", "--meta=token=" + secret + "+"},
		{"--zk-auth-file=blue:" + secret},
		{"--zk-acl=blue:" + secret},
		{"--zk=zookeeper://blue:" + secret + "@127.0.0.1:1"},
		{"--zk=zookeeper://127.0.0.1:1?password=" + secret + "&backup=:"},
	} {
		p := s.command(t, "run --dns=off --proxy=off --admin=off --state-dir=off --advertise=127.0.0.1", flags)
		p.Wait()
		check("the answer to "+flags[len(flags)-1], p.Output())
	}
}

// writeSecretNodes writes what Java peers may leave: sound nodes and broken ones,
// each with a secret in it.
func writeSecretNodes(t *testing.T, root *zktest.Observer) {
	t.Helper()
	for _, u := range []string{
		"dubbo://127.0.0.21:1/billing?token=" + secret,
		"http://admin:" + secret + "@127.0.0.22:1/billing",
		"dubbo://127.0.0.23:port/billing?token=" + secret,
		"dubbo://127.0.0.24:1/billing?weight=heavy&token=" + secret,
		"token=" + secret,
	} {
		root.Put(chroot+layout.Providers("billing")+"/"+url.QueryEscape(u), "")
	}
	root.Put(chroot+layout.Configurators("billing")+"/"+url.QueryEscape("override://0.0.0.0/billing?weight=heavy&token="+secret), "")
	root.Put(chroot+"/services/billing/sound", `{"address":"127.0.0.22","port":1,"payload":{"metadata":{"token":"`+secret+`"}}}`)
	root.Put(chroot+"/services/billing/broken", `{"port":"`+secret+`"}`)
	root.Put(chroot+"/dubbo/config/dubbo/orders.configurators", "configs: "+secret)
}

func readTree(t *testing.T, dir string) string {
	t.Helper()
	var all strings.Builder
	must(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := os.ReadFile(path)
		all.WriteString(path + "\n" + string(data) + "\n")
		return err
	}))
	return all.String()
}

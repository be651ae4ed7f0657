//go:build clients

package clients

import (
	"flag"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/zksidecar/zksidecar/internal/zktest"
	"github.com/zksidecar/zksidecar/test/rig"
)

const insideNamespace = "ZKTEST_INSIDE_NAMESPACE"

// onOwnHost runs the body of a top-level test in a network and a mount namespace
// of its own, by running the test binary again. There any port is free, files in
// /etc can be replaced, and no packet gets out.
//
// The host is 10.0.0.5/24 and 2001:db8::5/64, on a link where nothing else answers.
func onOwnHost(t *testing.T, body func(*testing.T)) {
	if os.Getenv(insideNamespace) != "" {
		setUpHost(t)
		body(t)
		return
	}
	t.Parallel()
	rig.Binary(t) // any download that the build needs must happen out here

	args := []string{"--net", "--mount"}
	if os.Geteuid() != 0 {
		args = append(args, "--map-root-user")
	}
	_, subtests, _ := strings.Cut(flag.Lookup("test.run").Value.String(), "/")
	args = append(args, os.Args[0], "-test.v", "-test.timeout=5m", "-test.run=^"+t.Name()+"$/"+subtests)
	cmd := exec.CommandContext(t.Context(), zktest.NeedProgram(t, "unshare"), args...)
	cmd.Env = append(os.Environ(), insideNamespace+"=1", "http_proxy=", "HTTP_PROXY=", "all_proxy=", "ALL_PROXY=")
	log, err := cmd.CombinedOutput()
	t.Logf("in the namespace:\n%s", log)
	if err != nil {
		t.Fatal(err)
	}
	if strings.Contains(string(log), "--- SKIP: "+t.Name()+" ") {
		t.SkipNow()
	}
}

func setUpHost(t *testing.T) {
	output(t, "ip", "-batch", tempFile(t, "commands", `
link set lo up
link add eth0 type veth peer name far0
address add 10.0.0.5/24 dev eth0
address add 2001:db8::5/64 dev eth0 nodad
link set eth0 up
link set far0 up
route add default dev eth0
`))
	replaceFile(t, "/etc/hosts", "127.0.0.1 localhost "+output(t, "hostname")+"\n")
	replaceFile(t, "/etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files dns\n")
	replaceFile(t, "/etc/resolv.conf", "nameserver 127.0.0.1\n")
}

// replaceFile covers a file until the test ends. Use it only under onOwnHost.
func replaceFile(t *testing.T, path, content string) {
	t.Helper()
	if os.Getenv(insideNamespace) == "" {
		t.Fatalf("%s is the real host's", path)
	}
	output(t, "mount", "--bind", tempFile(t, "replacement", content), path)
	t.Cleanup(func() {
		if log, err := exec.Command("umount", "--lazy", path).CombinedOutput(); err != nil {
			t.Errorf("umount %s: %v\n%s", path, err, log)
		}
	})
}

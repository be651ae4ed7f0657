package rig

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/zksidecar/zksidecar/test/zktest"
)

const insideNamespace = "ZKTEST_INSIDE_NAMESPACE"

// OnOwnHost runs the body of a top-level test in a network and a mount namespace
// of its own, by running the test binary again. There any port is free, files in
// /etc can be replaced, and no packet gets out.
//
// The host is 10.0.0.5/24 and 2001:db8::5/64, on a link where nothing else answers.
func OnOwnHost(t *testing.T, body func(*testing.T)) {
	if os.Getenv(insideNamespace) != "" {
		setUpHost(t)
		body(t)
		return
	}
	t.Parallel()
	cmd := inNamespace(t, "-test.timeout=5m")
	log, err := cmd.CombinedOutput()
	t.Logf("in the namespace:\n%s", log)
	if err != nil {
		t.Fatal(err)
	}
	if strings.Contains(string(log), "--- SKIP: "+t.Name()+" ") {
		t.SkipNow()
	}
}

// AloneOnOwnHost is OnOwnHost for a benchmark. No other test runs beside it, it gets the
// suite's own flags, and its output is shown as it comes.
func AloneOnOwnHost(t *testing.T, body func(*testing.T)) {
	if os.Getenv(insideNamespace) != "" {
		OnOwnHost(t, body)
		return
	}
	var flags []string
	flag.Visit(func(f *flag.Flag) {
		if !strings.HasPrefix(f.Name, "test.") || f.Name == "test.timeout" {
			flags = append(flags, "-"+f.Name+"="+f.Value.String())
		}
	})
	cmd := inNamespace(t, flags...)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	if err := cmd.Run(); err != nil {
		t.Fatal(err)
	}
}

// inNamespace is the command that runs a test again in new namespaces.
func inNamespace(t *testing.T, flags ...string) *exec.Cmd {
	Binary(t) // any download that the build needs must happen out here

	unshare, args := zktest.NeedProgram(t, "unshare"), []string{"--net", "--mount"}
	if os.Geteuid() != 0 {
		args = append(args, "--map-root-user")
	}
	if log, err := exec.Command(unshare, append(args, "true")...).CombinedOutput(); err != nil {
		zktest.Need(t, fmt.Errorf("this user cannot make namespaces: %s", log))
	}
	_, subtests, _ := strings.Cut(flag.Lookup("test.run").Value.String(), "/")
	args = append(args, os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$/"+subtests)
	cmd := exec.CommandContext(t.Context(), unshare, append(args, flags...)...)
	cmd.Env = append(os.Environ(), insideNamespace+"=1", "http_proxy=", "HTTP_PROXY=", "all_proxy=", "ALL_PROXY=")
	return cmd
}

func setUpHost(t *testing.T) {
	Output(t, "ip", "-batch", TempFile(t, "commands", `
link set lo up
link add eth0 type veth peer name far0
address add 10.0.0.5/24 dev eth0
address add 2001:db8::5/64 dev eth0 nodad
link set eth0 up
link set far0 up
route add default dev eth0
`))
	ReplaceFile(t, "/etc/hosts", "127.0.0.1 localhost "+Output(t, "hostname")+"\n")
	ReplaceFile(t, "/etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files dns\n")
	ReplaceFile(t, "/etc/resolv.conf", "nameserver 127.0.0.1\n")
}

// ReplaceFile covers a file until the test ends. Use it only under OnOwnHost.
func ReplaceFile(t *testing.T, path, content string) {
	t.Helper()
	Cover(t, path, TempFile(t, "replacement", content))
}

// Cover mounts a file or a directory over another, as ReplaceFile does.
func Cover(t *testing.T, path, replacement string) {
	t.Helper()
	if os.Getenv(insideNamespace) == "" {
		t.Fatalf("%s is the real host's", path)
	}
	Output(t, "mount", "--no-mtab", "--bind", replacement, path)
	t.Cleanup(func() {
		if log, err := exec.Command("umount", "--no-mtab", "--lazy", path).CombinedOutput(); err != nil {
			t.Errorf("umount %s: %v\n%s", path, err, log)
		}
	})
}

// Output runs an installed program to its end, and returns what it printed.
func Output(t *testing.T, program string, args ...string) string {
	t.Helper()
	var stderr strings.Builder
	cmd := exec.CommandContext(t.Context(), zktest.NeedProgram(t, program), args...)
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", cmd, err, stdout, &stderr)
	}
	return strings.TrimSpace(string(stdout))
}

// TempFile puts a file in a directory of its own, and returns its path. The mode
// is that of files in /etc.
func TempFile(t *testing.T, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
		t.Fatal(err)
	}
	return path
}

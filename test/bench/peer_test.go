//go:build bench

package bench

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/zksidecar/zksidecar/test/rig"
)

// findTool looks for a program under the repository's .tools, where `make bench`
// puts those from conda-forge, then on PATH, then where Debian keeps servers.
func findTool(name string) (path string, ok bool) {
	tools, _ := filepath.Abs("../../.tools")
	inEnvironments, _ := filepath.Glob(filepath.Join(tools, "*", "bin", name))
	for _, candidate := range append(inEnvironments, filepath.Join(tools, "bin", name), name, "/usr/sbin/"+name) {
		if path, err := exec.LookPath(candidate); err == nil {
			return path, true
		}
	}
	return "", false
}

// tool returns the path of a program that the benchmarks cannot do without.
func tool(t *testing.T, name string) string {
	t.Helper()
	path, ok := findTool(name)
	if !ok {
		t.Fatalf("%s is not installed; `make bench` installs it", name)
	}
	return path
}

// optionalTool is tool for the peers from conda-forge, which not every machine has.
func optionalTool(t *testing.T, name string) (path string, ok bool) {
	t.Helper()
	path, ok = findTool(name)
	if !ok {
		t.Logf("leaving out %s, which is not installed; `make bench` installs it with micromamba", name)
	}
	return path, ok
}

var versionPattern = regexp.MustCompile(`\d+\.\d+(\.\d+)?`)

// versioned returns a name followed by the version that a command prints.
func versioned(t *testing.T, name, program string, args ...string) string {
	t.Helper()
	out, err := exec.Command(program, args...).CombinedOutput()
	version := versionPattern.Find(out)
	if version == nil {
		t.Fatalf("%s gives no version: %v\n%s", program, err, out)
	}
	return name + " " + string(version)
}

// writeFile puts a file in a directory of its own, and returns its path.
func writeFile(t *testing.T, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// startPeer runs a server in the foreground until the test ends, and returns its
// process id. It starts on the servers' core, so that it sizes its thread pools
// for one. Its output is shown if the test fails.
func startPeer(t *testing.T, program string, args ...string) int {
	t.Helper()
	dir := t.TempDir()
	// An empty environment has no proxy settings, and no home to leave state in.
	launch := []string{"env", "--ignore-environment", "--chdir", dir, "HOME=" + dir, "PATH=" + os.Getenv("PATH"),
		"taskset", "--cpu-list", serverCore(t), program}
	peer := rig.NewProcess(t, append(launch, args...)...)
	peer.Start()
	return peer.PID()
}

//go:build clients

// Package clients tests the built sidecar with the programs that people really
// put in front of it. It needs Linux.
package clients

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/zksidecar/zksidecar/internal/zktest"
	"github.com/zksidecar/zksidecar/test/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

// output runs an installed program to its end, and returns what it printed.
func output(t *testing.T, program string, args ...string) string {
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

// tempFile puts a file in a directory of its own, and returns its path.
func tempFile(t *testing.T, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

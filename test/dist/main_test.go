//go:build dist

// Package dist tests what a user installs: the packages that `make dist` leaves
// in dist/, and the deployment files in examples/. It needs Linux.
package dist

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/zksidecar/zksidecar/test/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

// checkout gives the absolute path of a file of the checkout.
func checkout(t *testing.T, path string) string {
	t.Helper()
	abs, err := filepath.Abs("../../" + path)
	if err != nil {
		t.Fatal(err)
	}
	return abs
}

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// shell runs a script in a directory. Its arguments are $1 and so on.
func shell(t *testing.T, dir, script string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "sh", append([]string{"-ec", script, "sh"}, args...)...)
	cmd.Dir = dir
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s %q: %v\n%s", script, args, err, output)
	}
	return strings.TrimSpace(string(output))
}

// artifact finds the one file in dist/ whose name ends so.
func artifact(t *testing.T, ending string) string {
	t.Helper()
	matches, _ := filepath.Glob(checkout(t, "dist/*"+ending))
	if len(matches) != 1 {
		t.Fatalf("dist/*%s is %q; run `make dist`", ending, matches)
	}
	return matches[0]
}

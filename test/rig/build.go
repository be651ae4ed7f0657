// Package rig runs the built zksidecar, and services beside it, for the suites
// under test/. Everything stays on loopback and ends with its test.
package rig

import (
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"sync"
	"testing"

	"github.com/zksidecar/zksidecar/test/zktest"
)

const module = "github.com/zksidecar/zksidecar"

var built struct {
	sync.Mutex
	dir   string
	paths map[string]string
}

// Main is TestMain's body for a package that uses the rig.
func Main(m *testing.M) {
	zktest.Main(m)
	os.RemoveAll(built.dir)
}

// Binary is the path of zksidecar, built from this checkout.
func Binary(t testing.TB) string { return Build(t, "cmd/zksidecar") }

// Build compiles a command of this module, once for all of a package's tests.
func Build(t testing.TB, pkg string) string {
	t.Helper()
	built.Lock()
	defer built.Unlock()
	if binary, ok := built.paths[pkg]; ok {
		return binary
	}
	if built.dir == "" {
		dir, err := os.MkdirTemp("", "rig")
		if err != nil {
			t.Fatal(err)
		}
		built.dir, built.paths = dir, map[string]string{}
	}
	binary := filepath.Join(built.dir, path.Base(pkg))
	// Without -race: the ZooKeeper library has a race of its own across reconnects.
	build := exec.Command("go", "build", "-tags=urfave_cli_no_docs", "-ldflags=-s -w", "-o", binary, module+"/"+pkg)
	build.Env = append(os.Environ(), "CGO_ENABLED=0") // as it is shipped
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("building %s: %v\n%s", pkg, err, output)
	}
	built.paths[pkg] = binary
	return binary
}

package rig

import (
	"os/exec"
	"path/filepath"
	"testing"
)

const releasedCommit = "655b4e4"

// HasReleased reports whether the last release can be built. A source archive or a shallow clone lacks it.
func HasReleased() bool {
	return exec.Command("git", "cat-file", "-e", releasedCommit+"^{commit}").Run() == nil
}

// Released builds the last release, from this repository's history. The calling test must be
// in a directory just below test/.
func Released(t testing.TB) string {
	if !HasReleased() {
		t.Skipf("a source archive or a shallow clone lacks commit %s", releasedCommit) // make cannot install that
	}
	dir := t.TempDir()
	archive := exec.Command("git", "-C", "../..", "archive", "--output", filepath.Join(dir, "source.tar"), releasedCommit)
	if output, err := archive.CombinedOutput(); err != nil {
		t.Fatalf("reading %s: %v\n%s", releasedCommit, err, output)
	}
	build := exec.Command("sh", "-ec", "tar -xf source.tar; CGO_ENABLED=0 go build -buildvcs=false -tags=urfave_cli_no_docs -o released ./cmd/zksidecar")
	build.Dir = dir
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("building %s: %v\n%s", releasedCommit, err, output)
	}
	return filepath.Join(dir, "released")
}

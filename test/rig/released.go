package rig

import (
	"os/exec"
	"path/filepath"
	"testing"
)

// The releases. What users stored with either must open whole.
const (
	FirstRelease = "655b4e4"
	LastRelease  = "264c79b"
)

// HasReleased reports whether the releases can be built. A source archive or a shallow clone lacks them.
func HasReleased() bool {
	return exec.Command("git", "cat-file", "-e", LastRelease+"^{commit}").Run() == nil
}

// Released builds a release, from this repository's history. The calling test must be
// in a directory just below test/.
func Released(t testing.TB, commit string) string {
	if !HasReleased() {
		t.Skipf("a source archive or a shallow clone lacks commit %s", commit) // make cannot install that
	}
	dir := t.TempDir()
	archive := exec.Command("git", "-C", "../..", "archive", "--output", filepath.Join(dir, "source.tar"), commit)
	if output, err := archive.CombinedOutput(); err != nil {
		t.Fatalf("reading %s: %v\n%s", commit, err, output)
	}
	build := exec.Command("sh", "-ec", "tar -xf source.tar; CGO_ENABLED=0 go build -buildvcs=false -tags=urfave_cli_no_docs -o released ./cmd/zksidecar")
	build.Dir = dir
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("building %s: %v\n%s", commit, err, output)
	}
	return filepath.Join(dir, "released")
}

package sidecar

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/zksidecar/zksidecar/test/zktest"
)

func TestASupervisorIsKnownByItsName(t *testing.T) {
	program := filepath.Join(t.TempDir(), "runsv")
	if err := os.Symlink("/bin/sh", program); err != nil {
		t.Fatal(err)
	}
	parent := exec.Command(program, "-c", "read line")
	input, err := parent.StdinPipe()
	if err != nil || parent.Start() != nil {
		t.Fatal("it does not start")
	}
	defer func() { _, _ = input.Close(), parent.Wait() }()
	zktest.Eventually(t, "it is recognised", func() bool { return restartsChild(parent.Process.Pid) })
	if restartsChild(os.Getpid()) {
		t.Error("the test is taken for a supervisor")
	}
}

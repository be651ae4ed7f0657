package rig

import (
	"bytes"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/zksidecar/zksidecar/base/process"
	"github.com/zksidecar/zksidecar/test/zktest"
)

// Process is a program that can be stopped and started again. Its output is
// shown if the test fails.
type Process struct {
	// Args and Env are read at each Start. Args begins with the program.
	Args, Env []string

	t      testing.TB
	child  *process.Child
	output buffer
}

// NewProcess returns a Process that has not been started, and ends with the test.
func NewProcess(t testing.TB, args ...string) *Process {
	p := &Process{Args: args, t: t}
	t.Cleanup(func() {
		if p.child != nil {
			p.child.Kill()
		}
		if output := p.Output(); t.Failed() && output != "" {
			t.Logf("output of %q:\n%s", p.Args[1:], output[max(0, len(output)-6000):])
		}
	})
	return p
}

// Start starts the program.
func (p *Process) Start() {
	p.t.Helper()
	cmd := exec.Command(p.Args[0], p.Args[1:]...)
	cmd.Env, cmd.Stdout, cmd.Stderr = environment(p.Env), &p.output, &p.output
	var err error
	p.child, err = process.Start(cmd)
	if err != nil {
		p.t.Fatal(err)
	}
}

// PID is the process id.
func (p *Process) PID() int { return p.child.PID() }

// Signal sends a signal to the program alone.
func (p *Process) Signal(sig syscall.Signal) { p.child.Signal(sig) }

// Kill sends SIGKILL and waits.
func (p *Process) Kill() { p.child.Kill() }

// Stop sends SIGTERM and returns the exit status.
func (p *Process) Stop() int {
	p.t.Helper()
	p.Signal(syscall.SIGTERM)
	return p.Wait()
}

// Wait returns the exit status.
func (p *Process) Wait() int {
	p.t.Helper()
	select {
	case <-p.child.Done():
	case <-time.After(time.Minute):
		p.t.Fatalf("%q did not exit", p.Args)
	}
	return p.child.Wait()
}

// Running reports whether the program has been started and has not exited.
func (p *Process) Running() bool {
	if p.child == nil {
		return false
	}
	select {
	case <-p.child.Done():
		return false
	default:
		return true
	}
}

// Output is all that the program has printed, over all its runs.
func (p *Process) Output() string { return p.output.String() }

// AwaitOutput waits until the program has printed text.
func (p *Process) AwaitOutput(text string) {
	p.t.Helper()
	zktest.Eventually(p.t, "the output has "+text, func() bool { return strings.Contains(p.Output(), text) })
}

// Result is what a finished command gave.
type Result struct {
	Stdout, Stderr string
	Status         int
}

// Run runs one zksidecar command to its end.
func Run(t testing.TB, args ...string) Result {
	t.Helper()
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(t.Context(), Binary(t), args...)
	cmd.Env, cmd.Stdout, cmd.Stderr = environment(safeDefaults), &stdout, &stderr
	err := cmd.Run()
	if cmd.ProcessState == nil {
		t.Fatal(err)
	}
	return Result{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// safeDefaults keep a sidecar from reaching beyond loopback. Flags override them.
var safeDefaults = []string{"ZKSIDECAR_ADVERTISE=127.0.0.1", "ZKSIDECAR_DNS_FORWARD=off"}

// environment is ours, less the developer's own settings, plus extra.
func environment(extra []string) []string {
	own := slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "ZKSIDECAR_") || strings.HasPrefix(v, "OTEL_") })
	return append(own, extra...)
}

type buffer struct {
	mu   sync.Mutex
	data bytes.Buffer
}

func (b *buffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.data.Write(p)
}

func (b *buffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.data.String()
}

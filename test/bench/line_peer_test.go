//go:build bench

package bench

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/zksidecar/zksidecar/base/process"
)

// lineTimeout is how long a program may take over one line, on a busy machine.
const lineTimeout = 4 * time.Minute

// optimizing has a JVM use its best compiler, on threads that stay, so that workTime can leave them out.
var optimizing = []string{"-XX:TieredStopAtLevel=4", "-XX:-UseDynamicNumberOfCompilerThreads"}

// linePeer is a running program that reads and writes lines.
type linePeer struct {
	*process.Child
	t             *testing.T
	stdin, stdout *os.File
	lines         *bufio.Scanner
}

// startLinePeer waits until the program has printed "ready". It ends with the test.
func startLinePeer(t *testing.T, command ...string) *linePeer {
	log, err := os.Create(filepath.Join(t.TempDir(), "log"))
	must(t, err)
	childIn, stdin, err := os.Pipe()
	must(t, err)
	stdout, childOut, err := os.Pipe()
	must(t, err)
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = childIn, childOut, log
	child, err := process.Start(cmd)
	must(t, err)
	for _, file := range []*os.File{childIn, childOut, log} {
		file.Close()
	}
	t.Cleanup(func() {
		child.Kill()
		stdin.Close()
		stdout.Close()
		if text, _ := os.ReadFile(log.Name()); t.Failed() {
			t.Logf("the end of the log of %s:\n%s", command[0], text[max(0, len(text)-6000):])
		}
	})
	p := &linePeer{child, t, stdin, stdout, bufio.NewScanner(stdout)}
	p.await("ready")
	return p
}

// javaCommand runs a class of examples/java/bench.
func javaCommand(t *testing.T, class string) []string {
	target, err := filepath.Abs("../../examples/java/bench/target")
	must(t, err)
	jars, err := os.ReadFile(filepath.Join(target, "classpath"))
	if err != nil {
		t.Fatalf("`make bench` builds the Java peers: %v", err)
	}
	return slices.Concat([]string{"java", "-XX:+UseSerialGC", "-Xms1g", "-Xmx3g"}, optimizing, []string{
		"-Duser.home=" + t.TempDir(), "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-Ddubbo.application.logger=slf4j",
		"-cp", filepath.Join(target, "classes") + ":" + string(jars), "com.example." + class,
	})
}

func (p *linePeer) send(words ...any) {
	_, err := fmt.Fprintln(p.stdin, words...)
	must(p.t, err)
}

func (p *linePeer) readLine() string {
	p.t.Helper()
	must(p.t, p.stdout.SetReadDeadline(time.Now().Add(lineTimeout)))
	if !p.lines.Scan() {
		p.t.Fatalf("no line from process %d: %v", p.PID(), p.lines.Err())
	}
	return p.lines.Text()
}

// await skips lines until the wanted one.
func (p *linePeer) await(want string) {
	p.t.Helper()
	for line := ""; line != want; {
		line = p.readLine()
	}
}

// workTime is cpuTime, less what a JVM has spent on compiling. One that has run for days spends none.
func workTime(t *testing.T, pid int) time.Duration {
	total := cpuTime(t, pid)
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*", pid))
	for _, thread := range threads {
		if name, _ := os.ReadFile(thread + "/comm"); strings.Contains(string(name), " CompilerThre") {
			stat, err := os.ReadFile(thread + "/schedstat")
			must(t, err)
			total -= time.Duration(atoi(t, strings.Fields(string(stat))[0]))
		}
	}
	return total
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

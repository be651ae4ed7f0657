//go:build interop

package interop

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/zksidecar/zksidecar/base/process"
)

const javaDir = "../../examples/java"

// javaTimeout is how long a JVM on a loaded machine may take over one line.
const javaTimeout = 2 * time.Minute

// javaPeer is a running program from examples/java. Such a program takes
// requests on standard input, answers in lines, and logs to standard error.
type javaPeer struct {
	t      *testing.T
	name   string
	log    string // the path of its standard error
	child  *process.Child
	stdin  *os.File
	stdout *os.File
	lines  *bufio.Reader
}

// startJava runs a class of package com.example from a Maven module, until the
// test ends. Arguments that start with -D go to the JVM. It does not wait, so
// that several JVMs can start side by side.
func startJava(t *testing.T, module, class string, args ...string) *javaPeer {
	t.Helper()
	home := t.TempDir() // Dubbo keeps caches there
	command := []string{
		"-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-Xmx256m",
		// Dubbo 2.7 predates the module system.
		"--add-opens=java.base/java.lang=ALL-UNNAMED", "--add-opens=java.base/java.math=ALL-UNNAMED",
		"-Duser.home=" + home, "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-cp", classPath(t, module),
	}
	var own []string
	for _, arg := range args {
		if strings.HasPrefix(arg, "-D") {
			command = append(command, arg)
		} else {
			own = append(own, arg)
		}
	}
	cmd := exec.Command("java", append(append(command, "com.example."+class), own...)...)

	log, err := os.Create(filepath.Join(home, "log"))
	must(t, err)
	defer log.Close()
	childIn, stdin, err := os.Pipe()
	must(t, err)
	defer childIn.Close()
	stdout, childOut, err := os.Pipe()
	must(t, err)
	defer childOut.Close()
	cmd.Stdin, cmd.Stdout, cmd.Stderr = childIn, childOut, log

	p := &javaPeer{t: t, name: module + " " + class, log: log.Name(), stdin: stdin, stdout: stdout, lines: bufio.NewReader(stdout)}
	p.child, err = process.Start(cmd)
	must(t, err)
	t.Cleanup(func() {
		p.kill()
		stdin.Close()
		stdout.Close()
		if t.Failed() {
			text, _ := os.ReadFile(log.Name())
			t.Logf("the end of the log of %s %s:\n%s", p.name, own, text[max(0, len(text)-6000):])
		}
	})
	return p
}

// classPath is a Maven module's classes and the jars that they need.
func classPath(t *testing.T, module string) string {
	t.Helper()
	target, err := filepath.Abs(filepath.Join(javaDir, module, "target"))
	must(t, err)
	jars, err := os.ReadFile(filepath.Join(target, "classpath"))
	must(t, err)
	return filepath.Join(target, "classes") + ":" + string(jars)
}

// awaitReady waits until each program has printed "ready".
func awaitReady(peers ...*javaPeer) {
	for _, p := range peers {
		p.t.Helper()
		if line := p.readLine(); line != "ready" {
			p.t.Fatalf("%s began with %q", p.name, line)
		}
	}
}

// ask sends a request and returns the answer.
func (p *javaPeer) ask(format string, args ...any) string {
	p.t.Helper()
	p.send(format, args...)
	return p.readLine()
}

func (p *javaPeer) send(format string, args ...any) {
	p.t.Helper()
	_, err := fmt.Fprintf(p.stdin, format+"\n", args...)
	must(p.t, err)
}

func (p *javaPeer) readLine() string {
	p.t.Helper()
	must(p.t, p.stdout.SetReadDeadline(time.Now().Add(javaTimeout)))
	line, err := p.lines.ReadString('\n')
	if err != nil {
		p.t.Fatalf("no answer from %s: %v", p.name, err)
	}
	return strings.TrimSpace(line)
}

// quit ends the program's input, on which it deregisters and exits.
func (p *javaPeer) quit() {
	p.stdin.Close()
	p.child.Wait()
}

// kill ends the program as a crash would.
func (p *javaPeer) kill() { p.child.Kill() }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

//go:build faults

package faults

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/zksidecar/zksidecar/test/rig"
	"github.com/zksidecar/zksidecar/test/zktest"
)

// engine is a real database server, with what an operator or a tool such as Sentinel does to it.
type engine interface {
	// start runs it with its present data, and kill ends it as a crash would.
	start()
	kill()
	// replicate makes it a replica that has all of another's data, and promote makes it writable.
	replicate(primary engine)
	promote()
	port() string
	// writableCheck is a --check that only a writable server passes.
	writableCheck() string
	// write stores a number through a port, and reports whether that was acknowledged.
	write(port string, n int) bool
	numbers() []string
}

func output(args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	text, err := exec.CommandContext(ctx, args[0], args[1:]...).CombinedOutput()
	return strings.TrimSpace(string(text)), err
}

func awaitOutput(t *testing.T, want string, args ...string) {
	t.Helper()
	zktest.Eventually(t, fmt.Sprint(args, " prints ", want), func() bool {
		text, _ := output(args...)
		return strings.Contains(text, want)
	})
}

type redis struct {
	t       *testing.T
	process *rig.Process
	number  string
}

func newRedis(t *testing.T) engine {
	r := &redis{t: t, number: strconv.Itoa(zktest.Port(t))}
	r.process = rig.NewProcess(t, zktest.NeedProgram(t, "redis-server"), "--bind", "127.0.0.1", "--port", r.number,
		"--save", "", "--appendonly", "yes", "--repl-diskless-sync-delay", "0", "--dir", t.TempDir())
	r.start()
	return r
}

func (r *redis) cli(args ...string) []string {
	return append([]string{"redis-cli", "-p", r.number}, args...)
}
func (r *redis) port() string { return r.number }
func (r *redis) kill()        { r.process.Kill() }
func (r *redis) promote()     { awaitOutput(r.t, "OK", r.cli("replicaof", "no", "one")...) }

func (r *redis) start() {
	r.process.Start()
	awaitOutput(r.t, "PONG", r.cli("ping")...)
}

func (r *redis) replicate(primary engine) {
	awaitOutput(r.t, "OK", r.cli("replicaof", "127.0.0.1", primary.port())...)
	awaitOutput(r.t, "master_link_status:up", r.cli("info", "replication")...)
}

func (r *redis) writableCheck() string {
	return "exec:" + strings.Join(r.cli("-e", "role"), " ") + " | grep -qx master"
}

func (r *redis) write(port string, n int) bool {
	text, _ := output("redis-cli", "-p", port, "sadd", "numbers", strconv.Itoa(n))
	return text == "1"
}

func (r *redis) numbers() []string {
	text, _ := output(r.cli("smembers", "numbers")...)
	return strings.Fields(text)
}

type postgres struct {
	t           *testing.T
	process     *rig.Process
	dir, number string
}

// postgresCommand runs one of the server's programs, which refuse to run as root.
func postgresCommand(t *testing.T, program string, args ...string) []string {
	found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/" + program)
	command := append([]string{zktest.NeedProgram(t, append(found, program)[0])}, args...)
	if os.Geteuid() != 0 {
		return command
	}
	return append([]string{"setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"}, command...)
}

func newPostgres(t *testing.T) engine {
	parent, err := os.MkdirTemp("", "postgres") // no other user may enter t.TempDir
	if err != nil || os.Chmod(parent, 0o777) != nil {
		t.Fatal("no directory for the data", err)
	}
	t.Cleanup(func() { os.RemoveAll(parent) })
	p := &postgres{t: t, dir: filepath.Join(parent, "data"), number: strconv.Itoa(zktest.Port(t))}
	p.process = rig.NewProcess(t, postgresCommand(t, "postgres", "-D", p.dir, "-p", p.number, "-k", "", "-h", "127.0.0.1",
		"-c", "fsync=off", "-c", "max_connections=10", "-c", "shared_buffers=1MB")...)
	t.Cleanup(p.kill)
	p.run(postgresCommand(t, "initdb", "-D", p.dir, "-U", "postgres", "--no-sync", "--no-locale")...)
	p.start()
	p.run(psql(p.number, "create table numbers (n int)")...)
	return p
}

func psql(port, query string) []string {
	return []string{"psql", "-XAtq", "-h", "127.0.0.1", "-U", "postgres", "-p", port, "-c", query}
}

func (p *postgres) run(args ...string) {
	if text, err := output(args...); err != nil {
		p.t.Fatalf("%v: %v\n%s", args, err, text)
	}
}

func (p *postgres) port() string { return p.number }
func (p *postgres) promote()     { p.run(psql(p.number, "select pg_promote()")...) }

func (p *postgres) start() {
	p.process.Start()
	awaitOutput(p.t, "ready", psql(p.number, "select 'ready'")...)
}

// kill asks for an immediate shutdown, which is a crash that also ends the server's other processes.
func (p *postgres) kill() {
	if p.process.Running() {
		p.process.Signal(syscall.SIGQUIT)
		p.process.Wait()
	}
}

func (p *postgres) replicate(primary engine) {
	p.kill()
	os.RemoveAll(p.dir)
	p.run(postgresCommand(p.t, "pg_basebackup", "-D", p.dir, "-h", "127.0.0.1", "-p", primary.port(), "-U", "postgres", "-R", "-N", "-c", "fast")...)
	p.start()
}

func (p *postgres) writableCheck() string {
	return "exec:" + strings.Join(psql(p.number, "'select pg_is_in_recovery()'"), " ") + " | grep -qx f"
}

func (p *postgres) write(port string, n int) bool {
	_, err := output(psql(port, fmt.Sprintf("insert into numbers values (%d)", n))...)
	return err == nil
}

func (p *postgres) numbers() []string {
	text, _ := output(psql(p.number, "select n from numbers")...)
	return strings.Fields(text)
}

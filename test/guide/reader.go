package guide

import (
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/zksidecar/zksidecar/test/rig"
	"github.com/zksidecar/zksidecar/test/zktest"
)

// ZooKeeper is the connect string that the guides use.
const ZooKeeper = "zk1:2181"

// repeatable matches the commands that a reader would try again while a change takes
// effect. Any other command runs once.
var repeatable = regexp.MustCompile(`^(curl|dig|php \w+\.php|redis-cli .*\b(get|set|info|role)|(bin/)?zksidecar (status|instances|services|callers|sidecars))\b`)

// Reader follows pages, on hosts that last as long as the test.
type Reader struct {
	t     *testing.T
	env   []string
	hosts map[string]*host
	files map[string]string // of all pages so far
}

// NewReader returns a Reader who has set up nothing.
func NewReader(t *testing.T) *Reader {
	return &Reader{t: t, hosts: map[string]*host{}, files: map[string]string{}}
}

// NewFleetReader returns a Reader whose hosts share a network and a ZooKeeper.
func NewFleetReader(t *testing.T) *Reader {
	// With ARP the bridge would answer for 10.0.0.5, with a MAC address that changes when a host joins.
	rig.Output(t, "ip", "link", "add", "bridge0", "up", "arp", "off", "type", "bridge")
	rig.Output(t, "ip", "link", "set", "far0", "master", "bridge0")
	rig.ReplaceFile(t, "/etc/hosts", "127.0.0.1 localhost\n10.0.0.5 zk1 "+rig.Output(t, "hostname")+"\n")
	server, _ := zktest.Shared(t)
	zktest.NewRelayAt(t, "10.0.0.5:2181", server)
	r := NewReader(t)
	r.env = []string{"ZKSIDECAR_ZK=" + ZooKeeper}
	return r
}

// Home is the directory in which a host's commands run.
func (r *Reader) Home(name string) string { return r.host(name).home }

func (r *Reader) host(name string) *host {
	if r.hosts[name] == nil {
		r.hosts[name] = startHost(r.t, name, r.env)
	}
	return r.hosts[name]
}

// Follow saves a page's files on each of its hosts, and runs its commands in order.
// The path starts at the root of the repository, and the test must be just below test/.
func (r *Reader) Follow(path string) { r.FollowSections(path, "") }

// Run types a command that no page shows. It must succeed.
func (r *Reader) Run(host, command string) string {
	output, status := r.host(host).run(command)
	if status != 0 {
		r.t.Fatalf("%s$ %s: status %d\n%s", host, command, status, output)
	}
	return output
}

// FollowSections is Follow for the sections whose headings begin in one of these ways.
func (r *Reader) FollowSections(path string, headings ...string) {
	p := readPage(r.t, filepath.Join("../..", path))
	maps.Copy(r.files, p.files)
	for _, s := range p.steps {
		if !slices.ContainsFunc(headings, func(start string) bool { return strings.HasPrefix(s.heading, start) }) {
			continue
		}
		for name, content := range r.files {
			file := filepath.Join(r.Home(s.host), name)
			if _, err := os.Stat(file); err != nil { // otherwise a command may have edited it
				must(r.t, os.WriteFile(file, []byte(content), 0o600))
			}
		}
		r.take(path, s)
	}
}

func (r *Reader) take(path string, s step) {
	timeout := 30 * time.Second
	if r.t.Failed() {
		timeout = 4 * time.Second // go on, to show every difference in one run
	}
	for deadline := time.Now().Add(timeout); ; time.Sleep(300 * time.Millisecond) {
		output, status := r.host(s.host).run(s.command)
		// A page may show an error, or wait for a job that it has stopped.
		explained := status == 0 || len(s.output) > 0 || status == 128+int(syscall.SIGTERM)
		if explained && s.matches(output) {
			return
		}
		if !repeatable.MatchString(s.command) || time.Now().After(deadline) {
			r.t.Errorf("%s: %s$ %s\nexited with %d and printed:\n%s\nThe page shows:\n%s", path, s.host, s.command, status, output, strings.Join(s.output, "\n"))
			return
		}
	}
}

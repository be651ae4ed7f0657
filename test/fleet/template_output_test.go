//go:build fleet

package fleet

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/zksidecar/zksidecar/test/rig"
	"github.com/zksidecar/zksidecar/test/zktest"
)

func TestHAProxyAcceptsTheTemplatesResult(t *testing.T) {
	r := newTemplateRig(t)
	example := textOf("../../examples/haproxy/orders.cfg.tmpl")
	accepted := func(template string, weights ...string) {
		t.Helper()
		rig.Output(t, rig.Binary(t), r.args("orders", template, "--once", "--file", r.out)...)
		rig.Output(t, zktest.NeedProgram(t, "haproxy"), "-c", "-f", r.out)
		for _, weight := range weights {
			if !strings.Contains(textOf(r.out), weight+"\n") {
				t.Errorf("no %q in:\n%s", weight, textOf(r.out))
			}
		}
	}
	r.list("127.0.0.11:80", "weight=10000")
	r.list("[::1]:81", "weight=1&tags=canary")
	accepted(example, ":80 weight 256", ":81 weight 1")
	rig.Output(t, rig.Binary(t), "policy", "set", "orders", "split=canary:5", "--zk", r.zk)
	accepted(example, ":80 weight 256", ":81 weight 13")
	accepted(strings.Replace(example, ".ScaledWeight 256", ".Weight", 1), ":80 weight 256", ":81 weight 13")
}

// watches are the two commands that keep a file. Each writes one line for each instance.
func (r templateRig) watches() map[string][]string {
	return map[string][]string{
		"template": r.args("orders", "{{range .Instances}}\n{{end}}"),
		"node":     {"node", "watch", "--children", "/dubbo/orders/providers", "--zk", r.zk},
	}
}

func (r templateRig) awaitLines(path string, lines int) {
	r.t.Helper()
	zktest.Eventually(r.t, path+" is current", func() bool { return strings.Count(textOf(path), "\n") == lines })
}

func TestCommandThatHangsLeavesNoStaleFile(t *testing.T) {
	for _, kind := range []string{"template", "node"} {
		t.Run(kind, func(t *testing.T) {
			r := newTemplateRig(t)
			r.list("127.0.0.11:80", "")
			watch := rig.NewProcess(t, slices.Concat([]string{rig.Binary(t)}, r.watches()[kind],
				[]string{"--file", r.out, "--command-timeout=8s", "--", "sh", "-c", `echo lines: $(wc -l); exec sleep 60`})...)
			watch.Start()
			watch.AwaitOutput("lines: 1")
			r.list("127.0.0.12:80", "")
			r.awaitLines(r.out, 2)
			if strings.Contains(watch.Output(), "was stopped") {
				t.Error("the file waited for the command")
			}
			watch.AwaitOutput("sh is still running")
			watch.AwaitOutput("sh was stopped after 8s")
			watch.AwaitOutput("lines: 2")
			watch.Stop()
		})
	}
}

func TestBindMountedFileIsKeptCurrent(t *testing.T) {
	r := newTemplateRig(t)
	r.list("127.0.0.11:80", "")
	unshare := zktest.NeedProgram(t, "unshare")
	inContainer := func(source, target string, command ...string) {
		p := rig.NewProcess(t, append([]string{unshare, "-rm", "sh", "-c", `mount --bind "$0" "$1" && shift && echo mounted && exec "$@"`, source, target}, command...)...)
		p.Start()
		p.AwaitOutput("mounted")
	}
	var files []string
	for _, watch := range r.watches() {
		watch = append([]string{rig.Binary(t)}, watch...)
		// The watch runs on the host, and the reader in a container.
		source, target := rig.TempFile(t, "a file", "old"), rig.TempFile(t, "target", "")
		seen := filepath.Join(t.TempDir(), "same inode")
		if err := os.Link(source, seen); err != nil {
			t.Fatal(err)
		}
		inContainer(source, target, "sleep", "600")
		rig.NewProcess(t, slices.Concat(watch, []string{"--file", source})...).Start()

		// The watch runs in the container.
		source, target = rig.TempFile(t, "source", "old"), rig.TempFile(t, "a file", "")
		inContainer(source, target, slices.Concat(watch, []string{"--file", target})...)
		files = append(files, seen, source)
	}
	await := func(lines int) {
		for _, file := range files {
			r.awaitLines(file, lines)
		}
	}
	await(1)
	second := r.list("127.0.0.12:80", "")
	await(2)
	r.nodes.Remove(second)
	await(1)
}

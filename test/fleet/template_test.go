//go:build fleet

package fleet

import (
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/zksidecar/zksidecar/registry"
	"github.com/zksidecar/zksidecar/test/rig"
	"github.com/zksidecar/zksidecar/test/zktest"
)

func textOf(path string) string {
	data, _ := os.ReadFile(path) // a missing file is empty
	return string(data)
}

func TestTemplateKeepsNginxUpToDate(t *testing.T) {
	t.Parallel()
	addr, chroot := zktest.Shared(t)
	zk, front := addr+chroot, zktest.Addr(t)
	old, replacement := rig.StartService(t, rig.Loopback(11)), rig.StartService(t, rig.Loopback(12))
	oldSidecar := rig.StartSidecar(t, zk, old.Flags("orders", "--check-interval=100ms")...)
	oldSidecar.AwaitInstances("orders", old.Addr)

	config := rig.TempFile(t, "nginx.conf", `daemon off; user root; pid nginx.pid; events {}
http {
    access_log off;
    client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp; uwsgi_temp_path tmp; scgi_temp_path tmp;
    include orders.conf;
    # No second try, which would hide a wrong list. No keep-alive, which a reload races with.
    server { listen `+front+`; keepalive_timeout 0; location / { proxy_pass http://orders; proxy_next_upstream off; } }
}`)
	dir := filepath.Dir(config)
	upstream, reloads := filepath.Join(dir, "orders.conf"), filepath.Join(dir, "reloads")
	watch := []string{"watch", "orders", "--zk", zk, "--template", "../../examples/nginx/upstream.conf.tmpl", "--file", upstream}
	if got := rig.Run(t, append(watch, "--once")...); got.Status != 0 {
		t.Fatalf("--once: %+v", got)
	}
	nginx := []string{zktest.NeedProgram(t, "nginx"), "-p", dir, "-c", config, "-e", "stderr"}
	server := rig.NewProcess(t, nginx...)
	server.Start()
	t.Cleanup(func() { server.Stop() })
	zktest.Eventually(t, "nginx has started", func() bool { return textOf(filepath.Join(dir, "nginx.pid")) != "" })
	countAndReload := []string{"--", "sh", "-c", `echo >>"$0" && "$@" -s reload`, reloads}
	rig.NewProcess(t, slices.Concat([]string{rig.Binary(t)}, watch, countAndReload, nginx)...).Start()

	done, failed := make(chan struct{}), make(chan int)
	go func() {
		for count := 0; ; {
			select {
			case <-done:
				failed <- count
				return
			default:
				if slices.Contains(rig.SendSteadily("http://"+front+"/", 25, 20*time.Millisecond), rig.Failed) {
					count++
				}
			}
		}
	}()
	rig.StartSidecar(t, zk, replacement.Flags("orders", "--check-interval=100ms", "--warmup=6s")...)
	zktest.Eventually(t, "the warm-up is over", func() bool { return strings.Contains(textOf(upstream), replacement.Addr+" weight=100;") })
	oldSidecar.Stop()
	old.Kill()
	if times := rig.SendSteadily("http://"+front+"/", 25, 20*time.Millisecond); slices.Contains(times, rig.Failed) {
		t.Error("a request failed after the old instance had gone")
	}
	close(done)
	if <-failed > 0 {
		t.Error("a request failed during the deploy")
	}
	if n := len(textOf(reloads)); n < 3 || n > 5 {
		t.Errorf("nginx was reloaded %d times; want 1 at the start, at most 3 for the warm-up and 1 for the departure", n)
	}
}

// templateRig is a registry whose nodes the test writes, and a file for the result.
type templateRig struct {
	t       *testing.T
	zk, out string
	nodes   *zktest.Observer
}

func newTemplateRig(t *testing.T) templateRig {
	t.Parallel()
	addr, chroot := zktest.Shared(t)
	return templateRig{t, addr + chroot, rig.TempFile(t, "out", "old"), zktest.Observe(t, addr+chroot)}
}

func (r templateRig) list(address, query string) (node string) {
	node = "/dubbo/orders/providers/" + url.QueryEscape("http://"+address+"/orders?"+query)
	r.nodes.Put(node, "")
	return node
}

func (r templateRig) args(name, template string, more ...string) []string {
	return append([]string{"watch", name, "--zk", r.zk, "--template", rig.TempFile(r.t, "template", template)}, more...)
}

func (r templateRig) start(name, template string, command ...string) *rig.Process {
	p := rig.NewProcess(r.t, slices.Concat([]string{rig.Binary(r.t)}, r.args(name, template, "--file", r.out, "--"), command)...)
	p.Start()
	return p
}

func (r templateRig) await(content string) {
	r.t.Helper()
	zktest.Eventually(r.t, "the file holds "+content, func() bool { return textOf(r.out) == content })
}

func TestTemplateFields(t *testing.T) {
	r := newTemplateRig(t)
	r.list("127.0.0.11:80", "weight=30&tags=blue,a\nb&zone=dc-a&rack=7&token=hush")
	r.list("[::1]:81", "")
	r.list("127.0.0.13:82", "weight=0")
	const template = `{{range .Instances}}{{.Address}} {{.Port}} {{.AddrPort}} {{.Weight}} {{join .Tags "+"}} {{.HasTag "blue"}} {{.Zone}} [{{.Meta.rack}}{{.Meta.token}}]` + "\n{{end}}"
	const want = "127.0.0.11 80 127.0.0.11:80 30 blue+a\\nb true dc-a [7]\n::1 81 [::1]:81 100  false  []\n"
	for _, saved := range []string{template, "\ufeff" + strings.ReplaceAll(template, "\n", "\r\n")} {
		if got := rig.Run(t, r.args("orders", saved, "--once")...); got.Stdout != want || got.Status != 0 {
			t.Errorf("got %+v, want %q", got, want)
		}
	}
}

func TestTemplateFollowsTheSplit(t *testing.T) {
	r := newTemplateRig(t)
	r.list("127.0.0.11:80", "")
	r.list("127.0.0.12:80", "tags=canary")
	r.start("orders", "{{range .Instances}}{{.Weight}};{{end}}")
	r.await("100;100;")
	for _, c := range [][2]string{{"canary:25", "256;85;"}, {"canary:0", "256;"}} {
		rig.Run(t, "policy", "set", "orders", "split="+c[0], "--zk", r.zk)
		r.await(c[1])
	}
}

func TestTemplateThatFailsLeavesTheOldFile(t *testing.T) {
	r := newTemplateRig(t)
	r.list("127.0.0.11:80", "tags=blue")
	for _, c := range []struct{ name, template, says string }{
		{"orders", "{{range .Instances}", "--template"},
		{"orders", "begin {{range .Instances}}{{.Addr}}{{end}}", "field Addr"},
		{"ordres", "{{.Instances}}", "no such service"},
	} {
		if got := rig.Run(t, r.args(c.name, c.template, "--once", "--file", r.out)...); got.Status == 0 || !strings.Contains(got.Stderr, c.says) || textOf(r.out) != "old" {
			t.Errorf("%s with %s: %+v, and the file holds %q", c.name, c.template, got, textOf(r.out))
		}
	}

	watch := r.start("orders", "{{range .Instances}}{{index .Tags 0}};{{end}}")
	r.await("blue;")
	untagged := r.list("127.0.0.12:80", "")
	watch.AwaitOutput("index out of range")
	if textOf(r.out) != "blue;" {
		t.Errorf("the file holds %q", textOf(r.out))
	}
	r.nodes.Remove(untagged)
	r.list("127.0.0.13:80", "tags=green")
	r.await("blue;green;")
}

func TestTemplateSaysWhyItsListMaySurprise(t *testing.T) {
	r := newTemplateRig(t)
	r.list("127.0.0.11:80", "tags=canary")
	r.nodes.Put(registry.DefaultLayout.Policy("orders"), `{"version":2}`)
	for _, c := range []struct{ name, result, says string }{
		{"orders", "1", "the policy cannot be read"},
		{"canry.orders", "0", "canry.orders: "},
	} {
		if got := rig.Run(t, r.args(c.name, "{{len .Instances}}", "--once")...); got.Stdout != c.result || !strings.Contains(got.Stderr, c.says) {
			t.Errorf("%s: %+v", c.name, got)
		}
	}
}

func TestTemplateCommandThatFailedRunsAtTheNextStart(t *testing.T) {
	r := newTemplateRig(t)
	r.list("127.0.0.11:80", "")
	args := r.args("orders", "{{len .Instances}}", "--once", "--file", r.out, "--")
	if got := rig.Run(t, append(args, "false")...); got.Status != 1 {
		t.Errorf("the first run: %+v", got)
	}
	if got := rig.Run(t, append(args, "cat")...); got.Stdout != "1" {
		t.Errorf("the second run: %+v", got)
	}
}

func TestTemplateCommandRunsForEachNewResult(t *testing.T) {
	r := newTemplateRig(t)
	runs, ready := filepath.Join(t.TempDir(), "runs"), filepath.Join(t.TempDir(), "ready")
	watch := r.start("blue.orders", "{{len .Instances}};", "sh", "-c", `test -e "$0" && cat >>"$1"`, ready, runs)
	watch.AwaitOutput("no such service")
	if textOf(r.out) != "old" {
		t.Errorf("an unknown service made the file %q", textOf(r.out))
	}
	first := r.list("127.0.0.11:80", "tags=blue")
	watch.AwaitOutput("sh exited with status 1")
	if err := os.WriteFile(ready, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	zktest.Eventually(t, "the command is tried again", func() bool { return textOf(runs) == "1;" })

	for port := range 5 {
		r.list(fmt.Sprint("127.0.0.12:", 80+port), "tags=green") // these change no result
	}
	r.nodes.Remove(first)
	zktest.Eventually(t, "the command has run for the empty list", func() bool { return strings.HasSuffix(textOf(runs), "0;") })
	if textOf(runs) != "1;0;" {
		t.Errorf("the command ran for %q", textOf(runs))
	}
}

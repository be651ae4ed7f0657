//go:build clients

package clients

import (
	"errors"
	"net"
	"os/exec"
	"strings"
	"testing"

	"github.com/zksidecar/zksidecar/test/rig"
	"github.com/zksidecar/zksidecar/test/zktest"
)

func TestCurl(t *testing.T) {
	t.Parallel()
	s := startFixture(t)
	byPath, byName := "http://"+s.Proxy+"/orders", "http://orders.zk.local"
	direct := func(args ...string) []string {
		return append([]string{"--disable", "--silent", "--show-error", "--noproxy", "*"}, args...)
	}
	curl := func(args ...string) string { return rig.Output(t, "curl", direct(args...)...) }
	proxied := func(args ...string) string {
		return rig.Output(t, "env", s.withProxy(append([]string{"curl", "--disable", "--silent", "--show-error"}, args...)...)...)
	}

	const many = "/?[1-60]" // on one connection, where the way in allows
	for name, answers := range map[string]string{
		"path":         curl("-w", " ", byPath+many),
		"Host":         curl("-w", " ", "-H", "Host: orders.zk.local", "http://"+s.Proxy+many),
		"upstream":     curl("-w", " ", "http://"+s.upstream+many),
		"HTTP/1.0":     curl("-w", " ", "--http1.0", byPath+many),
		"offer of h2c": curl("-w", " ", "--http2", byPath+many),
		"http_proxy":   proxied("-w", " ", byName+many),
		"CONNECT":      proxied("-w", " ", "--proxytunnel", "-H", "Connection: close", byName+many),
	} {
		t.Run(name, func(t *testing.T) { s.wantSpread(t, answers) })
	}

	upload := rig.TempFile(t, "upload", strings.Repeat("x", 3_000_000)) // over 1 MB, curl sends Expect
	for _, c := range [][2]string{
		{curl("--path-as-is", byPath+"/echo/../a%2Fb//c?x=1;y=%"), "GET /echo/../a%2Fb//c?x=1;y=% 0"},
		{curl("--data-binary", "@"+upload, byPath+"/echo"), "POST /echo 3000000"},
		{curl("--upload-file", upload, "-H", "Transfer-Encoding: chunked", byPath+"/echo"), "PUT /echo 3000000"},
		{curl("--http2-prior-knowledge", "--data-binary", "@"+upload, "-w", " %{http_version}", byPath+"/echo"), "POST /echo 3000000 2"},
		{curl("--head", "-o", "/dev/null", "-w", "%{http_code}", byPath), "200"},
		{proxied("-o", "/dev/null", "-w", "%{http_code}", "http://"+s.instances[0]), "403"},
		{curl("http://" + s.Proxy + "/odrers"), `zksidecar: no service is named "odrers"`},
	} {
		if c[0] != c[1] {
			t.Errorf("got %q, want %q", c[0], c[1])
		}
	}

	// 18 is a partial file, and 56 a failure to receive.
	for version, want := range map[string]int{"--http1.1": 18, "--http1.0": 56} {
		err := exec.Command("curl", direct(version, byPath+"/cut")...).Run()
		if exit, ok := errors.AsType[*exec.ExitError](err); !ok || exit.ExitCode() != want {
			t.Errorf("a cut response over %s: %v, want exit status %d", version, err, want)
		}
	}
}

func TestPython(t *testing.T) {
	t.Parallel()
	s := startFixture(t)
	const script = "testdata/http_clients.py"
	s.wantSpread(t, rig.Output(t, "env", s.withProxy("python3", script, "urllib", "http://orders.zk.local/")...))
	s.wantSpread(t, rig.Output(t, "python3", script, "keep-alive", "http://"+s.upstream+"/"))

	// As an instance, Python speaks HTTP/1.0.
	files := zktest.Addr(t)
	host, port, _ := net.SplitHostPort(files)
	dir := strings.TrimSuffix(rig.TempFile(t, "page", "content"), "page")
	rig.NewProcess(t, zktest.NeedProgram(t, "python3"), "-m", "http.server", "--bind", host, "--directory", dir, port).Start()
	s.register(t, "files", "http", files)
	if seen := answerers("http://"+s.Proxy+"/files/page", 10); seen["content"] != 10 {
		t.Errorf("Python's server gave %v", seen)
	}
}

func TestJavaHTTP(t *testing.T) {
	t.Parallel()
	s := startFixture(t)
	host, port, _ := net.SplitHostPort(s.Proxy)
	calls := [][2]string{
		{"HttpURLConnection", "http://" + s.upstream + "/"},
		{"HttpURLConnection", "http://orders.zk.local/"},
		{"HttpClient", "http://" + s.upstream + "/"},
		{"HttpClient", "http://orders.zk.local/"},
		{"WebSocket", "ws://" + s.upstream + "/socket"},
		{"WebSocket", "ws://orders.zk.local/socket"},
	}
	noDNS := "-Djdk.net.hosts.file=" + rig.TempFile(t, "hosts", "127.0.0.1 localhost\n")
	args := []string{noDNS, "-Dhttp.proxyHost=" + host, "-Dhttp.proxyPort=" + port, "testdata/HttpClients.java"}
	for _, call := range calls {
		args = append(args, call[:]...)
	}
	lines := strings.Split(rig.Output(t, "java", args...), "\n")
	if len(lines) != len(calls) {
		t.Fatalf("Java printed %q", lines)
	}
	for i, call := range calls {
		t.Run(call[0], func(t *testing.T) { s.wantSpread(t, lines[i]) })
	}
}

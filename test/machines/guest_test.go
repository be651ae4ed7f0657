//go:build machines

package machines

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/zksidecar/zksidecar/test/rig"
)

// patience bounds each command and each wait. It allows for an emulator on a busy machine.
const patience = 4 * time.Minute

var agent = &url.URL{Scheme: "http", Host: guestIP + ":7000"}

var (
	toAgent = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: patience}
	// fromGuest makes its requests from inside the guest.
	fromGuest = &http.Client{Transport: &http.Transport{Proxy: http.ProxyURL(agent)}, Timeout: time.Minute}
)

// send returns the reply's body, and an error unless the status is 200.
func send(client *http.Client, method, url string, body io.Reader) (string, error) {
	request, err := http.NewRequestWithContext(context.Background(), method, url, body)
	if err != nil {
		return "", err
	}
	response, err := client.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s %s gave %s", method, url, response.Status)
	}
	return strings.TrimSpace(string(reply)), err
}

var awaitBoot = sync.OnceValue(func() (err error) {
	probe := &http.Client{Transport: toAgent.Transport, Timeout: 5 * time.Second}
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); time.Sleep(200 * time.Millisecond) {
		// At fixed addresses, the emulator translates a program once, and not at each start.
		_, err = send(probe, http.MethodPost, agent.String()+"/run", strings.NewReader("echo 0 >/proc/sys/kernel/randomize_va_space"))
		if err == nil {
			return nil
		}
	}
	return fmt.Errorf("the guest did not boot: %w", err)
})

// try runs a script in the guest, as root and with sh -e. It returns both outputs together.
func try(script string) (string, error) {
	if err := awaitBoot(); err != nil {
		return "", err
	}
	return send(toAgent, http.MethodPost, agent.String()+"/run", strings.NewReader(script))
}

// sh is try for a script that must succeed.
func sh(t *testing.T, script string) string {
	t.Helper()
	output, err := try(script)
	if err != nil {
		t.Fatalf("%s\n%v\n%s", script, err, output)
	}
	return output
}

// onCleanup runs a script when the test ends. Its output is shown if the test has failed.
func onCleanup(t *testing.T, script string) {
	t.Cleanup(func() {
		if output, _ := try("set +e; " + script); t.Failed() && output != "" {
			t.Logf("%s\n%s", script, output)
		}
	})
}

// fetch makes a request from inside the guest. A status other than 200 is an error.
func fetch(method, url string) (string, error) { return send(fromGuest, method, url, nil) }

// put writes a file of the guest, with mode 755.
func put(t *testing.T, path, content string) {
	t.Helper()
	if err := awaitBoot(); err != nil {
		t.Fatal(err)
	}
	if reply, err := send(toAgent, http.MethodPut, agent.String()+"/files"+path, bytes.NewBufferString(content)); err != nil {
		t.Fatalf("%v: %s", err, reply)
	}
}

// read gives a file outside the guest.
func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

var installed = map[string]bool{}

// install builds a command of this module, such as "cmd/zksidecar", and returns its
// path in the guest. That is not on the PATH, which is left to the .deb.
func install(t *testing.T, pkg string) string {
	t.Helper()
	target := "/opt/bin/" + path.Base(pkg)
	if !installed[pkg] {
		put(t, target, read(t, rig.Build(t, pkg)))
		installed[pkg] = true
	}
	return target
}

// await waits until check returns nil, and otherwise fails with its last error.
func await(t *testing.T, check func() error) {
	t.Helper()
	deadline := time.Now().Add(patience)
	for err := check(); err != nil; err = check() {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting: %v", err)
		}
		time.Sleep(500 * time.Millisecond)
	}
}

// awaitOutput runs a script until it succeeds and prints text.
func awaitOutput(t *testing.T, script, text string) {
	t.Helper()
	await(t, func() error {
		if output, err := try(script); err != nil || !strings.Contains(output, text) {
			return fmt.Errorf("%s: want success and %q, got:\n%s", script, text, output)
		}
		return nil
	})
}

// awaitReply requests a URL from inside the guest until a 200 has text in its body.
func awaitReply(t *testing.T, url, text string) {
	t.Helper()
	await(t, func() error {
		if body, err := fetch(http.MethodGet, url); err != nil || !strings.Contains(body, text) {
			return fmt.Errorf("%s: want 200 and %q, got %q", url, text, body)
		}
		return nil
	})
}

//go:build operate

package operate

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/zksidecar/zksidecar/base/process"
	"github.com/zksidecar/zksidecar/test/zktest"
)

// browser is one tab of a headless Chromium, driven by the DevTools protocol over
// a pair of pipes.
type browser struct {
	t        *testing.T
	commands *os.File
	replies  *os.File
	reader   *bufio.Reader
	session  string
	calls    int
	// problems holds script errors, dialogs, and what the page's policy blocked.
	problems []string
}

func startBrowser(t *testing.T) *browser {
	t.Helper()
	// Chromium's helpers may still write here as they die, which would fail t.TempDir.
	profile, err := os.MkdirTemp("", "chromium")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { os.RemoveAll(profile) })
	cmd := exec.Command(zktest.NeedProgram(t, "chromium"), "--headless", "--remote-debugging-pipe", "--user-data-dir="+profile,
		"--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking", "--disable-component-update", "--disable-sync",
		"--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--hide-scrollbars")
	if os.Geteuid() == 0 {
		cmd.Args = append(cmd.Args, "--no-sandbox")
	}
	theirInput, commands := pipe(t)
	replies, theirOutput := pipe(t)
	cmd.ExtraFiles = []*os.File{theirInput, theirOutput}
	child, err := process.Start(cmd)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { child.Kill() })
	theirOutput.Close()

	b := &browser{t: t, commands: commands, replies: replies, reader: bufio.NewReader(replies)}
	tab := devTools[struct{ TargetID string }](b, "Target.createTarget", `{"url": "about:blank"}`)
	b.session = devTools[struct{ SessionID string }](b, "Target.attachToTarget", fmt.Sprintf(`{"targetId": %q, "flatten": true}`, tab.TargetID)).SessionID
	for _, domain := range []string{"Page", "Runtime", "Log"} {
		devTools[struct{}](b, domain+".enable", "{}")
	}
	devTools[struct{}](b, "Emulation.setFocusEmulationEnabled", `{"enabled": true}`)
	b.resize(deskWidth)
	return b
}

const phoneWidth, deskWidth = 360, 1120

func (b *browser) resize(width int) {
	devTools[struct{}](b, "Emulation.setDeviceMetricsOverride", fmt.Sprintf(`{"width": %d, "height": 600, "deviceScaleFactor": 1, "mobile": false}`, width))
}

func pipe(t *testing.T) (r, w *os.File) {
	r, w, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { r.Close(); w.Close() })
	return r, w
}

type devToolsMessage struct {
	ID        int             `json:"id"`
	SessionID string          `json:"sessionId,omitempty"`
	Method    string          `json:"method"`
	Params    json.RawMessage `json:"params"`
	Result    json.RawMessage `json:"result,omitempty"`
	Error     json.RawMessage `json:"error,omitempty"`
}

func devTools[Result any](b *browser, method, params string) (result Result) {
	b.t.Helper()
	must := func(err error) {
		if err != nil {
			b.t.Fatalf("%s: %v; problems: %q", method, err, b.problems)
		}
	}
	b.calls++
	command, err := json.Marshal(devToolsMessage{ID: b.calls, SessionID: b.session, Method: method, Params: json.RawMessage(params)})
	must(err)
	_, err = b.commands.Write(append(command, 0))
	must(err)
	must(b.replies.SetReadDeadline(time.Now().Add(time.Minute)))
	for {
		line, err := b.reader.ReadBytes(0)
		must(err)
		var message devToolsMessage
		must(json.Unmarshal(line[:len(line)-1], &message))
		switch {
		case message.Method == "Runtime.exceptionThrown", message.Method == "Log.entryAdded", message.Method == "Page.javascriptDialogOpening":
			b.problems = append(b.problems, string(message.Params))
		case method == "Runtime.evaluate" && strings.Contains(string(message.Error), "navigated or closed"):
			return result // the old page has gone meanwhile, and whoever waits for the next asks again
		case message.Error != nil:
			b.t.Fatalf("%s: %s", method, message.Error)
		case message.ID == b.calls:
			must(json.Unmarshal(message.Result, &result))
			return result
		}
	}
}

func (b *browser) open(url string) {
	devTools[struct{}](b, "Page.navigate", fmt.Sprintf(`{"url": %q}`, url))
	zktest.Eventually(b.t, "the page has loaded", func() bool { return b.eval(`location.href + " " + document.readyState`) == url+" complete" })
}

// click follows the first link that matches, and waits for the next page.
func (b *browser) click(selector string) {
	b.t.Helper()
	b.leave(func() { b.eval(fmt.Sprintf(`document.querySelector(%q).click()`, selector)) })
}

// filter types into the filter and presses Enter.
func (b *browser) filter(text string) {
	b.t.Helper()
	b.eval(`(field => { field.focus(); field.select() })(document.querySelector("[name=q]"))`)
	devTools[struct{}](b, "Input.insertText", fmt.Sprintf(`{"text": %q}`, text))
	b.leave(func() { b.press("Enter", '\r') })
}

func (b *browser) leave(action func()) {
	b.t.Helper()
	b.eval(`window.left = true`)
	action()
	zktest.Eventually(b.t, "the next page has loaded", func() bool { return b.eval(`!window.left && document.readyState`) == "complete" })
}

func (b *browser) press(key string, code rune) {
	devTools[struct{}](b, "Input.dispatchKeyEvent", fmt.Sprintf(`{"type": "keyDown", "key": %q, "windowsVirtualKeyCode": %d, "text": %q}`, key, code, string(code)))
}

func (b *browser) count(selector string) string {
	return b.eval(fmt.Sprintf(`document.querySelectorAll(%q).length`, selector))
}

// eval gives the value of a JavaScript expression as text.
func (b *browser) eval(expression string) string {
	b.t.Helper()
	params := fmt.Sprintf(`{"expression": %q}`, "String("+expression+")")
	return devTools[struct{ Result struct{ Value string } }](b, "Runtime.evaluate", params).Result.Value
}

// text is what a person sees in the elements that match, with single spaces.
func (b *browser) text(selector string) string {
	b.t.Helper()
	seen := b.eval(fmt.Sprintf(`[...document.querySelectorAll(%q)].filter(e => e.checkVisibility()).map(e => e.innerText).join(" ")`, selector))
	return strings.Join(strings.Fields(seen), " ")
}

func (b *browser) await(selector, text string) {
	b.t.Helper()
	zktest.Eventually(b.t, fmt.Sprintf("%s shows %q", selector, text), func() bool { return strings.Contains(b.text(selector), text) })
}

// checkLayout wants no sideways scrolling and no text cut off, on a phone or a
// desk. With $SCREENSHOTS set to a directory, it leaves pictures there.
func (b *browser) checkLayout(name string) {
	b.t.Helper()
	for _, view := range []struct {
		width  int
		scheme string
	}{{phoneWidth, "light"}, {900, "dark"}, {deskWidth, "light"}} {
		b.resize(view.width)
		if wide := b.eval(`[...document.querySelectorAll("html, .card, header")].filter(e => e.scrollWidth > e.clientWidth).map(e => e.outerHTML)`); wide != "" {
			b.t.Errorf("%s is too wide for %d pixels: %s", name, view.width, wide)
		}
		if broken := b.eval(`[...document.querySelectorAll("td > code")].filter(e => e.getClientRects().length > 1).map(e => e.innerText)`); broken != "" {
			b.t.Errorf("in %s, at %d pixels, these addresses break: %s", name, view.width, broken)
		}
		// A command may break only where it is wider than a line, and then only between words.
		if broken := b.eval(`[...document.querySelectorAll(".command, .command span")].filter(e => e.getClientRects().length > 1 || e.matches("span") && e.offsetHeight > 30).map(e => e.innerText)`); broken != "" {
			b.t.Errorf("in %s, at %d pixels, these break: %s", name, view.width, broken)
		}
		if dir := os.Getenv("SCREENSHOTS"); dir != "" {
			devTools[struct{}](b, "Emulation.setEmulatedMedia", fmt.Sprintf(`{"features": [{"name": "prefers-color-scheme", "value": %q}]}`, view.scheme))
			picture := devTools[struct{ Data []byte }](b, "Page.captureScreenshot", `{"captureBeyondViewport": true}`)
			if err := os.WriteFile(filepath.Join(dir, fmt.Sprintf("%s-%d.png", name, view.width)), picture.Data, 0o644); err != nil {
				b.t.Fatal(err)
			}
		}
	}
}

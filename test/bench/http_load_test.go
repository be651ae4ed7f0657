//go:build bench

package bench

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"
)

// httpCall is a request, and the body that must come back.
type httpCall struct {
	method, path, headers, body string
	want                        string
}

// usualHeaders are about what a service's HTTP library and tracing send.
const usualHeaders = "User-Agent: python-requests/2.32.3\r\n" +
	"Accept: application/json\r\n" +
	"Accept-Encoding: gzip, deflate\r\n" +
	"Authorization: Bearer 0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef\r\n" +
	"Traceparent: 00-0123456789abcdef0123456789abcdef-0123456789abcdef-01\r\n" +
	"X-Request-Id: 01234567-89ab-cdef-0123-456789abcdef\r\n"

var (
	smallGET   = httpCall{method: "GET", path: "/small/items/1234?fields=id,name", want: smallBody}
	smallPOST  = httpCall{method: "POST", path: "/chunked/items", headers: "Content-Type: application/json\r\n", body: smallBody, want: smallBody}
	largeGET   = httpCall{method: "GET", path: "/large", want: largeBody}
	closingGET = httpCall{method: "GET", path: smallGET.path, headers: "Connection: close\r\n", want: smallBody}
	largePOST  = httpCall{method: "POST", path: "/upload", body: largeBody[:100_000], want: smallBody}
)

func (c httpCall) String() string {
	if c.body != "" {
		c.headers += fmt.Sprintf("Content-Length: %d\r\n", len(c.body))
	}
	return fmt.Sprintf("%s %s HTTP/1.1\r\nHost: %s\r\n%s%s\r\n%s", c.method, c.path, httpHost, usualHeaders, c.headers, c.body)
}

// open makes the call on a new connection, checks the answer, and leaves it open.
func (c httpCall) open(addr string) (conn net.Conn, err error) {
	conn, err = net.Dial("tcp", addr)
	if err != nil {
		return nil, err
	}
	err = c.check(conn)
	if err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}

func (c httpCall) check(conn net.Conn) error {
	_ = conn.SetDeadline(time.Now().Add(30 * time.Second))
	if _, err := io.WriteString(conn, c.String()); err != nil {
		return err
	}
	res, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		return err
	}
	defer res.Body.Close()
	if body, err := io.ReadAll(res.Body); err != nil || string(body) != c.want {
		return fmt.Errorf("got %s with %.80q, read error %v", res.Status, body, err) //nolint:errorlint // it may be nil
	}
	return nil
}

// wrk repeats the call for d, rounded up to seconds. Every status and the volume of
// the answers are checked, and then one answer in full.
func (c httpCall) wrk(t *testing.T, addr string, connections int, d time.Duration) turnResult {
	t.Helper()
	script := writeFile(t, "call.lua", fmt.Sprintf(`
		wrk.format = function() return %q end
		function done(summary, latency)
			local e = summary.errors
			print("totals", summary.requests, summary.bytes, summary.duration, latency:percentile(99),
				e.connect + e.read + e.write + e.status + e.timeout)
		end`, c))
	seconds := int((d + time.Second - 1) / time.Second)
	out, err := exec.Command(tool(t, "wrk"), "--threads", "1", "--connections", strconv.Itoa(connections),
		"--duration", strconv.Itoa(seconds), "--timeout", "30", "--script", script, "http://"+addr).CombinedOutput()
	_, totals, _ := strings.Cut(string(out), "totals")
	var requests, bytes, elapsed, p99, failures int
	if _, scanErr := fmt.Sscan(totals, &requests, &bytes, &elapsed, &p99, &failures); err != nil || scanErr != nil || failures > 0 || bytes < requests*len(c.want) {
		t.Fatalf("wrk on %s: %v\n%s", addr, err, out)
	}
	conn, err := c.open(addr)
	if err != nil {
		t.Fatal(err)
	}
	conn.Close()
	return turnResult{requests, time.Duration(elapsed) * time.Microsecond, time.Duration(p99) * time.Microsecond}
}

// h2load posts 100 bytes over HTTP/2 for d, on 4 connections of 8 streams, and checks every status.
func h2load(t *testing.T, addr string, d time.Duration) turnResult {
	t.Helper()
	log := writeFile(t, "requests.tsv", "")
	out, err := exec.Command(tool(t, "h2load"), "--clients=4", "--max-concurrent-streams=8", fmt.Sprintf("--duration=%dms", d.Milliseconds()),
		"--data="+writeFile(t, "body", smallBody[:100]), "--header=:authority: "+httpHost, "--log-file="+log, "http://"+addr+"/small").CombinedOutput()
	lines, _ := os.ReadFile(log)
	var times []time.Duration
	for line := range strings.Lines(string(lines)) {
		var start, status, micros int64
		if _, err := fmt.Sscan(line, &start, &status, &micros); err != nil || status != http.StatusOK {
			t.Fatalf("h2load on %s: %s\n%s", addr, line, out)
		}
		times = append(times, time.Duration(micros)*time.Microsecond)
	}
	if err != nil || len(times) == 0 {
		t.Fatalf("h2load on %s: %v\n%s", addr, err, out)
	}
	return turnResult{len(times), d, percentile(times, 0.99)}
}

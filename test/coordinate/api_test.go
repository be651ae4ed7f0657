package coordinate

import (
	"encoding/json"
	"io"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/zksidecar/zksidecar/internal/api"
	"github.com/zksidecar/zksidecar/session"
	"github.com/zksidecar/zksidecar/test/rig"
	"github.com/zksidecar/zksidecar/test/zktest"
)

type localAPI struct {
	*rig.Sidecar
	t  *testing.T
	zk string
}

type response struct {
	status     int
	etag, body string
}

func startAPI(t *testing.T, zk string, flags ...string) localAPI {
	return localAPI{rig.StartSidecar(t, zk, flags...), t, zk}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// call sends "METHOD /path", with headers written as "Name: value".
func (a localAPI) call(request, body string, headers ...string) response {
	method, path, _ := strings.Cut(request, " ")
	req, err := http.NewRequestWithContext(a.t.Context(), method, "http://"+a.Admin+path, strings.NewReader(body))
	if err != nil {
		return response{body: err.Error()}
	}
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		req.Header.Add(name, value)
	}
	resp, err := rig.Client.Do(req)
	if err != nil {
		return response{body: err.Error()}
	}
	defer resp.Body.Close()
	data, _ := io.ReadAll(resp.Body) // a short body fails the comparison
	return response{resp.StatusCode, resp.Header.Get("ETag"), string(data)}
}

func (a localAPI) expect(status int, holds, request, body string, headers ...string) response {
	a.t.Helper()
	got := a.call(request, body, headers...)
	if got.status != status || !strings.Contains(got.body, holds) {
		a.t.Fatalf("%s %q: got %+v, want %d with %q", request, headers, got, status, holds)
	}
	return got
}

func (a localAPI) inBackground(request string, headers ...string) <-chan response {
	result := make(chan response, 1)
	go func() { result <- a.call(request, "", headers...) }()
	return result
}

func (a localAPI) lease(request string) (lease api.Lease) {
	a.t.Helper()
	check(a.t, json.Unmarshal([]byte(a.expect(200, "", request, "").body), &lease))
	return lease
}

func (a localAPI) awaitWaiter(name string) {
	a.t.Helper()
	zktest.Eventually(a.t, "one waits", func() bool { return strings.Contains(a.call("GET /v1/locks/"+name, "").body, `"waiting":1`) })
}

func TestLeases(t *testing.T) {
	a := startAPI(t, ownChroot(t))
	a.expect(200, `"held":false`, "GET /v1/locks/job", "")
	first := a.lease("POST /v1/locks/job?ttl=1h&holder=php")
	if first.TTLMillis <= 0 || first.TTLMillis > 6667 {
		t.Errorf("with a session of 10 s, %+v", first)
	}
	a.expect(200, `"held":true,"holder":"php"`, "GET /v1/locks/job", "")
	a.expect(409, "someone else holds", "POST /v1/locks/job", "")
	if got := rig.Run(t, "lock", "--zk", a.zk, "--timeout=0", "/zksidecar/locks/job", "--", "true"); got.Status != 124 {
		t.Errorf("the command found the lock free: %+v", got)
	}
	if renewed := a.lease("PUT /v1/locks/job?lease=" + first.ID); renewed.Fence != first.Fence {
		t.Errorf("%+v was renewed as %+v", first, renewed)
	}

	waiter := a.inBackground("POST /v1/locks/job?wait=1m&ttl=100ms")
	a.awaitWaiter("job")
	a.expect(410, "no such lease", "DELETE /v1/locks/job?lease=other", "")
	a.expect(204, "", "DELETE /v1/locks/job?lease="+first.ID, "")
	if got := <-waiter; got.status != 200 {
		t.Fatalf("the waiter got %+v", got)
	}
	// The waiter never renews.
	if last := a.lease("POST /v1/locks/job?wait=1m"); last.Fence <= first.Fence {
		t.Errorf("%+v came after %+v", last, first)
	}
	a.expect(410, "no such lease", "PUT /v1/locks/job?lease="+first.ID, "")
}

func TestAStoppingSidecarHonoursItsLeases(t *testing.T) {
	a := startAPI(t, ownChroot(t))
	asked := time.Now()
	lease := a.lease("POST /v1/locks/job?ttl=2s")
	a.Signal(syscall.SIGTERM)
	got := rig.Run(t, "lock", "--zk", a.zk, "/zksidecar/locks/job", "--", "true")
	if took := time.Since(asked); got.Status != 0 || took.Milliseconds() < lease.TTLMillis || a.Wait() != 0 {
		t.Errorf("%+v lasted %v; the next holder gave %+v", lease, took, got)
	}
}

func TestCountersAndIDs(t *testing.T) {
	a := startAPI(t, ownChroot(t))
	a.expect(200, `{"value":0}`, "GET /v1/counters/hits", "")
	a.expect(200, `{"value":1}`, "POST /v1/counters/hits?bits=32", "")
	a.expect(200, `{"value":6}`, "POST /v1/counters/hits?by=+5", "")
	a.expect(409, "32 bits", "POST /v1/counters/hits?by=2147483647", "")
	if got := rig.Run(t, "counter", "get", "--zk", a.zk, "/zksidecar/counters/hits"); got.Stdout != "6\n" {
		t.Errorf("the command gives %+v", got)
	}
	var drawn api.IDs
	check(t, json.Unmarshal([]byte(a.expect(200, "", "POST /v1/ids/order?count=2", "").body), &drawn))
	if len(drawn.IDs) != 2 || drawn.IDs[0] == drawn.IDs[1] {
		t.Errorf("got %v", drawn)
	}
}

func TestCallersOfOneSidecarDoNotRaceForACounter(t *testing.T) {
	t.Parallel()
	addr, chroot := zktest.Shared(t)
	relay := zktest.NewRelay(t, addr)
	a := startAPI(t, relay.Addr+chroot)
	a.expect(200, `{"value":1}`, "POST /v1/counters/hits", "")
	var adds []<-chan response
	for range 40 {
		adds = append(adds, a.inBackground("POST /v1/counters/hits"))
	}
	for _, add := range adds {
		<-add
	}
	a.expect(200, `{"value":41}`, "GET /v1/counters/hits", "")
	if writes := relay.Traffic().Requests[zktest.OpMulti]; writes != 41 {
		t.Errorf("41 adds took %d tries", writes)
	}
}

func TestConfig(t *testing.T) {
	a := startAPI(t, ownChroot(t))
	a.expect(404, "no value named colour", "GET /v1/config/colour", "")
	a.expect(412, "", "PUT /v1/config/colour", "red", "If-Match: *")
	appears := a.inBackground("GET /v1/config/colour?index=0")
	first := a.expect(201, "", "PUT /v1/config/colour", "red", "If-None-Match: *").etag
	if got := <-appears; got != (response{200, first, "red"}) {
		t.Errorf("the blocking read got %+v", got)
	}
	a.expect(412, "", "PUT /v1/config/colour", "blue", "If-None-Match: *")
	a.expect(412, "", "PUT /v1/config/colour", "blue", "If-Match: W/"+first)
	a.expect(304, "", "GET /v1/config/colour", "", "If-None-Match: "+first)
	a.expect(304, "", "GET /v1/config/colour?wait=20ms", "", "If-None-Match: "+first)
	a.expect(200, "red", "GET /v1/config/colour?wait=20ms&index="+strings.Trim(first, `"`), "")

	changes := a.inBackground("GET /v1/config/colour?wait=1m", "If-None-Match: "+first)
	second := a.expect(204, "", "PUT /v1/config/colour", "", `If-Match: "1", `+first).etag
	if got := <-changes; got != (response{200, second, ""}) {
		t.Errorf("the blocking read got %+v", got)
	}
	// An empty value is a value.
	if got := rig.Run(t, "sweep", "--zk", a.zk, "--delete", "--older-than=0", "/zksidecar"); got.Status != 0 {
		t.Errorf("the sweep gave %+v", got)
	}
	a.expect(412, "", "DELETE /v1/config/colour", "", "If-Match: "+first)
	a.expect(204, "", "DELETE /v1/config/colour", "", "If-Match: "+second)
	a.expect(404, "", "DELETE /v1/config/colour", "")

	// The new node has the version that the old one had, and not its ETag.
	a.expect(201, "", "PUT /v1/config/colour", "green")
	a.expect(412, "", "PUT /v1/config/colour", "blue", "If-Match: "+first)
	a.expect(201, "", "PUT /v1/config/big", strings.Repeat("x", session.MaxData))
	a.expect(413, "over the limit", "PUT /v1/config/big", strings.Repeat("x", session.MaxData+1))
}

func TestBadRequestsChangeNothing(t *testing.T) {
	a := startAPI(t, ownChroot(t))
	for request, cause := range map[string]string{
		"POST /v1/locks/..%2F..%2Fdubbo":           "no slash",
		"POST /v1/locks/%2E%2E":                    "no slash",
		"POST /v1/ids/%00":                         "no slash",
		"POST /v1/ids/" + strings.Repeat("n", 256): "255 bytes",
		"POST /v1/locks/job?ttl=10":                "ttl must be a duration",
		"POST /v1/locks/job?wait=-1s":              "wait must be a duration",
		"PUT /v1/locks/job":                        "give lease=ID",
		"POST /v1/counters/hits?bye=5":             "unknown or repeated",
		"POST /v1/counters/hits?by=5;bits=32":      "semicolon",
		"POST /v1/counters/hits?by=":               "whole number",
		"POST /v1/counters/hits?bits=16":           "32 or 64",
		"POST /v1/ids/order?count=0":               "from 1 to 100000",
		"GET /v1/config/colour?index=x":            "index must be",
	} {
		a.expect(400, cause, request, "")
	}
	a.expect(400, "takes no body", "POST /v1/counters/hits", "by=5")
	a.expect(400, "If-Match must be", "PUT /v1/config/colour", "red", "If-Match: ")
	a.expect(403, "other origins", "GET /v1/config/colour", "", "Sec-Fetch-Site: cross-site")
	o := zktest.Observe(t, a.zk)
	zktest.Eventually(t, "the sidecar has made its own node", func() bool { return len(o.Children("/zksidecar")) > 0 })
	if nodes := append(o.Children(""), o.Children("/zksidecar")...); !slices.Equal(nodes, []string{"zksidecar", "sidecars"}) {
		t.Errorf("made %v", nodes)
	}
}

func TestWithoutZooKeeperALockIsUnavailableNotTaken(t *testing.T) {
	t.Parallel()
	startAPI(t, zktest.Addr(t)).expect(503, "cannot reach ZooKeeper", "POST /v1/locks/job", "")
}

package balancer_test

import (
	"errors"
	"io"
	"net/http"
	"os"
	"testing"
	"time"

	"github.com/zksidecar/zksidecar/discovery/catalog"
	"github.com/zksidecar/zksidecar/registry"
)

func exclusive(e catalog.Endpoint) catalog.Endpoint {
	e.Exclusive = true
	return e
}

func (r *rig) publishClosing(delay time.Duration, endpoints ...catalog.Endpoint) {
	r.catalog.Publish("db", catalog.Listing{Endpoints: listOf(endpoints...), Policy: registry.Policy{CloseOnLeave: &delay}})
}

func echoing(t *testing.T, name string) catalog.Endpoint {
	return serveRaw(t, func(w *rawConn) { _, _ = io.Copy(w.send(name), w.in) })
}

func TestOldPrimaryIsCutBeforeTheNewOneIsReached(t *testing.T) {
	inBothTunnels(t, func(t *testing.T, r *rig, open func(string) *rawConn) {
		primaries := []catalog.Endpoint{exclusive(echoing(t, "a")), exclusive(echoing(t, "b"))}
		var old *rawConn
		for round := range 40 {
			// An exclusive service does not wait for the policy's time.
			r.publishClosing(time.Hour, primaries[round%2])
			w := open("")
			expectRead(t, w.in, "ab"[round%2:][:1])
			if old != nil {
				if _, err := old.send("write").in.ReadByte(); err == nil {
					t.Fatalf("in round %d the old primary still answered", round)
				}
			}
			old = w
		}
		r.publish("db")
		if _, err := old.rest(); !isReset(err) {
			t.Errorf("with no primary left, the tunnel ended with %v", err)
		}
	})
}

func TestTunnelIsClosedOnLeaveOnlyByPolicyAndInItsTime(t *testing.T) {
	inBothTunnels(t, func(t *testing.T, r *rig, open func(string) *rawConn) {
		const delay = 200 * time.Millisecond
		leaves, stays := echoing(t, "a"), echoing(t, "b")
		r.publish("db", leaves)
		w := open("")
		expectRead(t, w.in, "a")
		r.publish("db", stays)
		other := open("")
		expectRead(t, other.in, "b")
		expectRead(t, w.send("no policy").in, "no policy")

		r.publishClosing(time.Hour, stays)
		expectRead(t, open("").in, "b")
		expectRead(t, w.send("in time").in, "in time")
		r.publishClosing(delay, leaves, stays)
		_, err := open("").in.ReadByte() // so the balancer has seen that listing
		must(t, err)
		expectRead(t, w.send("back").in, "back")

		left := time.Now()
		r.publishClosing(delay, stays)
		if _, err := w.rest(); !isReset(err) || time.Since(left) < delay {
			t.Errorf("it ended with %v after %v", err, time.Since(left))
		}
		expectRead(t, other.send("listed").in, "listed")
	})
}

func TestStreamsAndUpgradesAreClosedByAPolicyThatIsSetLater(t *testing.T) {
	t.Parallel()
	streaming := func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, "first")
		w.(http.Flusher).Flush()
		<-r.Context().Done()
	}
	for name, instance := range map[string]*backend{"HTTP/1": serve(t, streaming), "HTTP/2": serveH2C(t, streaming)} {
		t.Run(name, func(t *testing.T) {
			r := start(t)
			r.publish("db", instance.Endpoint)
			res := r.dial().send("GET /db/ HTTP/1.1\nHost: localhost\n\n").head() //nolint:bodyclose // the connection is closed
			expectRead(t, res.Body, "first")
			r.publishClosing(0)
			if _, err := io.ReadAll(res.Body); err == nil || errors.Is(err, os.ErrDeadlineExceeded) {
				t.Errorf("the stream ended with %v", err)
			}
		})
	}
	t.Run("upgrade", func(t *testing.T) {
		r := start(t)
		r.publish("db", serveRaw(t, func(w *rawConn) {
			w.request()
			_, _ = io.Copy(w.send("HTTP/1.1 101 Switching Protocols\nConnection: Upgrade\nUpgrade: echo\n\n"), w.in)
		}))
		w := r.dial().send("GET /db/ HTTP/1.1\nHost: localhost\nConnection: Upgrade\nUpgrade: echo\n\n")
		w.head() //nolint:bodyclose // the connection is closed
		expectRead(t, w.send("open").in, "open")
		r.publishClosing(0)
		if _, err := w.rest(); !isReset(err) {
			t.Errorf("it ended with %v", err)
		}
	})
}

func TestRequestsThatWaitOnTheOldPrimary(t *testing.T) {
	t.Parallel()
	r, arrived := start(t), make(chan struct{}, 2)
	r.publish("db", exclusive(serve(t, func(_ http.ResponseWriter, req *http.Request) {
		_, _ = io.Copy(io.Discard, req.Body)
		arrived <- struct{}{}
		<-req.Context().Done()
	}).Endpoint))
	get := r.dial().send("GET /db/ HTTP/1.1\nHost: localhost\n\n")
	post := r.dial().send("POST /db/ HTTP/1.1\nHost: localhost\nContent-Length: 1\n\nx")
	await(t, "one request", arrived)
	await(t, "the other request", arrived)
	r.publish("db", exclusive(serve(t, saying("new")).Endpoint))
	get.reply().is(t, http.StatusOK, "new")
	post.reply().isProxyError(t, http.StatusBadGateway, "upstream-failed", "has left the registry")
}

func TestDubboCallsAreClosedOnLeave(t *testing.T) {
	t.Parallel()
	for name, publish := range map[string]func(*rig, catalog.Endpoint){
		"policy":    func(r *rig, e catalog.Endpoint) { r.publishClosing(0, e) },
		"exclusive": func(r *rig, e catalog.Endpoint) { r.publish("db", exclusive(e)) },
	} {
		t.Run(name, func(t *testing.T) {
			r, arrived := start(t), make(chan struct{}, 1)
			publish(r, serveDubbo(t, func(providerCall) providerReply {
				arrived <- struct{}{}
				<-t.Context().Done()
				return providerReply{}
			}).Endpoint)
			call := r.dial().send("POST /db/name HTTP/1.1\nHost: localhost\nContent-Type: application/json\nContent-Length: 2\n\n[]")
			await(t, "the call", arrived)
			publish(r, serveDubbo(t, returningName("new")).Endpoint)
			call.reply().isProxyError(t, http.StatusBadGateway, "upstream-failed", "has left the registry")
			r.call("/db/name", "[]").is(t, http.StatusOK, "\"new\"\n")
		})
	}
}

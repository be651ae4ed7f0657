package rig

import (
	"context"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/zksidecar/zksidecar/test/zktest"
)

// Sickness is a way in which an instance spoils requests while its check passes. Spoil reports
// whether it has handled the request, which is the instance's nth.
type Sickness struct {
	Name  string
	Spoil func(w http.ResponseWriter, r *http.Request, n int64) bool
}

// Sicknesses are those of the promise Outlier.
var Sicknesses = []Sickness{
	{"failing", func(w http.ResponseWriter, _ *http.Request, _ int64) bool {
		w.WriteHeader(http.StatusInternalServerError)
		return true
	}},
	{"half-failing", func(w http.ResponseWriter, _ *http.Request, n int64) bool {
		spoiled := rand.New(rand.NewPCG(uint64(n), 1)).IntN(2) == 0
		if spoiled {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		return spoiled
	}},
	{"cutting", func(w http.ResponseWriter, _ *http.Request, _ int64) bool {
		w.Header().Set("Content-Length", "100")
		_, _ = io.WriteString(w, "half")
		return true
	}},
	{"slow", func(http.ResponseWriter, *http.Request, int64) bool {
		time.Sleep(300 * time.Millisecond)
		return true
	}},
	{"hung", func(_ http.ResponseWriter, r *http.Request, _ int64) bool {
		<-r.Context().Done()
		return true
	}},
}

// FakeInstance is a server in the test's own process. While it is sound it answers in 4 ms.
type FakeInstance struct {
	Addr string
	// Sickness is nil while it is sound.
	Sickness          atomic.Pointer[Sickness]
	Requests, Spoiled atomic.Int64
}

// StartFakeInstance starts one, whose /health always passes.
func StartFakeInstance(t testing.TB) *FakeInstance {
	in := new(FakeInstance)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/health" {
			return
		}
		_, _ = io.Copy(io.Discard, r.Body)
		n := in.Requests.Add(1)
		if sickness := in.Sickness.Load(); sickness != nil {
			in.Spoiled.Add(1)
			if sickness.Spoil(w, r, n) {
				return
			}
			in.Spoiled.Add(-1)
		}
		time.Sleep(4 * time.Millisecond)
	}))
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	in.Addr = server.Listener.Addr().String()
	return in
}

// Register lists the instance as Dubbo's tools list a static provider. query is that of its URL.
func (in *FakeInstance) Register(zk *zktest.Observer, service, query string) {
	zk.Put("/dubbo/"+service+"/providers/"+url.QueryEscape("http://"+in.Addr+"/"+service+"?"+query), "")
}

// SendSteadily sends GET and POST by turns, which do not wait for each other. It returns how
// long each took. One that failed, or was still open 1 s after the last began, took Failed.
func SendSteadily(url string, requests int, interval time.Duration) []time.Duration {
	ctx, giveUp := context.WithCancel(context.Background())
	defer giveUp()
	times := make([]time.Duration, requests)
	var open sync.WaitGroup
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for i := range times {
		<-ticker.C
		open.Go(func() { times[i] = timeRequest(ctx, url, i%2 == 1) })
	}
	defer time.AfterFunc(time.Second, giveUp).Stop()
	open.Wait()
	return times
}

// Failed is the time of a request that got no whole 200.
const Failed = time.Hour

func timeRequest(ctx context.Context, url string, post bool) time.Duration {
	req, _ := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if post {
		req, _ = http.NewRequestWithContext(ctx, http.MethodPost, url, strings.NewReader("one order"))
	}
	began := time.Now()
	res, err := Client.Do(req)
	if err != nil {
		return Failed
	}
	defer res.Body.Close()
	if _, err := io.Copy(io.Discard, res.Body); err != nil || res.StatusCode != http.StatusOK {
		return Failed
	}
	return time.Since(began)
}

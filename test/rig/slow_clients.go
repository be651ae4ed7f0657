package rig

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/zksidecar/zksidecar/base/dubbowire"
	"github.com/zksidecar/zksidecar/test/zktest"
)

// LargeSize is the size of a large response, and the least size of a large Dubbo result.
const LargeSize = 7_000_000

// ServeLarge registers three services at an IP address, which answer every call with LargeSize
// bytes: "large-http", "large-h2c" and "large-dubbo".
func ServeLarge(t *testing.T, zk *zktest.Observer, ip string) {
	register := func(protocol, query string) net.Listener {
		listener, err := net.Listen("tcp", ip+":0")
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { listener.Close() })
		name := "large-" + protocol
		zk.Put("/dubbo/"+name+"/providers/"+url.QueryEscape(protocol+"://"+listener.Addr().String()+"/"+name+"?"+query), "")
		return listener
	}
	body := make([]byte, LargeSize)
	for _, protocol := range []string{"http", "h2c"} {
		server := &httptest.Server{Listener: register(protocol, ""), Config: &http.Server{
			Protocols: protocols(protocol == "h2c"),
			Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				_, _ = io.Copy(io.Discard, r.Body)
				w.Header().Set("Content-Length", strconv.Itoa(len(body)))
				_, _ = w.Write(body)
			}),
		}}
		server.Start()
		t.Cleanup(server.CloseClientConnections)
	}
	go serveLargeResults(register("dubbo", "interface=large-dubbo&methods=list&timeout=600000"))
}

// serveLargeResults answers with a list of many strings, until the listener is closed.
func serveLargeResults(listener net.Listener) {
	// In Hessian: the number 1, which says that a value follows, and a list of strings of 100 bytes.
	result := []byte("\x91\x57" + strings.Repeat("\x30\x64"+strings.Repeat("x", 100), LargeSize/100) + "Z")
	for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
		go func() {
			defer conn.Close()
			for call, err := dubbowire.ReadFrame(conn); err == nil; call, err = dubbowire.ReadFrame(conn) {
				frame := dubbowire.HeartbeatReply(call.ID).Append(nil)
				if !call.IsHeartbeat() {
					frame = dubbowire.Frame{ID: call.ID, Body: result}.Append(nil)
					copy(frame[2:], "\x02\x14") // Hessian, and the status OK
				}
				_, _ = conn.Write(frame) // if it fails, so does the next read
			}
		}()
	}
}

func protocols(h2c bool) *http.Protocols {
	p := new(http.Protocols)
	p.SetHTTP1(!h2c)
	p.SetUnencryptedHTTP2(h2c)
	return p
}

// NewClient returns a client with connections of its own, in HTTP/1 or in HTTP/2 without TLS.
func NewClient(t *testing.T, h2c bool) *http.Client {
	transport := &http.Transport{Protocols: protocols(h2c), HTTP2: &http.HTTP2Config{MaxReceiveBufferPerStream: 256 << 10}}
	t.Cleanup(transport.CloseIdleConnections)
	return &http.Client{Transport: transport}
}

// SlowReaders are calls whose responses have not been read.
type SlowReaders struct {
	// Open have status 200. Refused were told of a lack of memory, and Failed has why the others got neither.
	Open    []*http.Response
	Refused int
	Failed  []string
	// Leave ends them all.
	Leave func()
}

// StartSlowReaders makes n calls at once, each with the client that it is given, and waits for the heads.
func StartSlowReaders(t *testing.T, n int, method, url string, client func() *http.Client) *SlowReaders {
	ctx, leave := context.WithCancel(t.Context())
	defer time.AfterFunc(2*time.Minute, leave).Stop() // calls that have no head by then have failed
	readers := &SlowReaders{Leave: leave}
	var mu sync.Mutex
	var calls sync.WaitGroup
	for range n {
		var body io.Reader
		if method == http.MethodPost {
			body = strings.NewReader("[]")
		}
		req, _ := http.NewRequestWithContext(ctx, method, url, body)
		req.Header.Set("Content-Type", "application/json")
		calls.Go(func() {
			res, err := client().Do(req) //nolint:bodyclose // Leave ends it
			mu.Lock()
			defer mu.Unlock()
			switch {
			case err != nil:
				readers.Failed = append(readers.Failed, err.Error())
			case res.StatusCode == http.StatusOK:
				readers.Open = append(readers.Open, res) //nolint:bodyclose // as above
			default:
				if text, _ := io.ReadAll(res.Body); strings.Contains(string(text), "running out of memory") {
					readers.Refused++
				} else {
					readers.Failed = append(readers.Failed, res.Status+": "+string(text))
				}
			}
		})
	}
	calls.Wait()
	return readers
}

// ReadAll reads the open responses at once, and returns how many were whole.
func (r *SlowReaders) ReadAll() (whole int) {
	sizes := make(chan int64)
	for _, res := range r.Open {
		go func() {
			defer res.Body.Close()
			size, _ := io.Copy(io.Discard, res.Body)
			sizes <- size
		}()
	}
	for range r.Open {
		if <-sizes >= LargeSize {
			whole++
		}
	}
	return whole
}

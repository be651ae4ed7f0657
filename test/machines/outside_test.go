//go:build machines

package machines

import (
	"context"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/miekg/dns"
)

// checkout gives the absolute path of a file of the checkout.
func checkout(t *testing.T, path string) string {
	t.Helper()
	abs, err := filepath.Abs("../../" + path)
	if err != nil {
		t.Fatal(err)
	}
	return abs
}

// tryOutside is try for a script that runs beside the guest, at the top of the checkout.
func tryOutside(script string, env ...string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 2*patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, "sh", "-ec", script)
	cmd.Dir, cmd.Env, cmd.WaitDelay = "../..", append(os.Environ(), env...), time.Second
	output, err := cmd.CombinedOutput()
	return strings.TrimSpace(string(output)), err
}

// outside is tryOutside for a script that must succeed.
func outside(t *testing.T, script string, env ...string) string {
	t.Helper()
	output, err := tryOutside(script, env...)
	if err != nil {
		t.Fatalf("%s\n%v\n%s", script, err, output)
	}
	return output
}

// wantText fails the test unless output has each of the texts.
func wantText(t *testing.T, output string, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if !strings.Contains(output, text) {
			t.Errorf("want %q in:\n%s", text, output)
		}
	}
}

// serveNames runs a name server beside the guest. It resolves the names to outsideIP, and knows no others.
func serveNames(t *testing.T, ip string, names ...string) {
	conn, err := net.ListenPacket("udp", ip+":53")
	if err != nil {
		t.Fatal(err)
	}
	server := &dns.Server{PacketConn: conn, Handler: dns.HandlerFunc(func(w dns.ResponseWriter, query *dns.Msg) {
		reply, asked := new(dns.Msg).SetRcode(query, dns.RcodeNameError), query.Question[0]
		reply.RecursionAvailable = true
		for _, name := range names {
			if asked.Name != name+"." {
				continue
			}
			reply.Rcode = dns.RcodeSuccess
			if asked.Qtype == dns.TypeA {
				reply.Answer = []dns.RR{&dns.A{Hdr: dns.RR_Header{Name: asked.Name, Rrtype: dns.TypeA, Class: dns.ClassINET}, A: net.ParseIP(outsideIP)}}
			}
		}
		_ = w.WriteMsg(reply)
	})}
	var serving sync.WaitGroup
	serving.Go(func() { _ = server.ActivateAndServe() }) // ends with the error of a closed socket
	t.Cleanup(func() { conn.Close(); serving.Wait() })
}

// withoutFailures sends GET and POST by turns from inside the guest while change runs. None may fail.
func withoutFailures(t *testing.T, url string, change func()) {
	t.Helper()
	const least, most = 20, 10000
	ctx, stop := context.WithCancel(t.Context())
	var sending sync.WaitGroup
	var sent int
	sending.Go(func() {
		for ; sent < most && (sent < least || ctx.Err() == nil); sent++ {
			if body, err := fetch([]string{http.MethodGet, http.MethodPost}[sent%2], url); err != nil {
				t.Errorf("request %d: %v: %s", sent, err, body)
			}
			time.Sleep(200 * time.Millisecond)
		}
	})
	defer func() {
		stop()
		sending.Wait()
		t.Logf("sent %d requests", sent)
	}()
	change()
}

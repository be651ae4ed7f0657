package registry

import (
	"encoding/json"
	"errors"
	"log/slog"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"
	"unicode"

	"github.com/zksidecar/zksidecar/session"
	"github.com/zksidecar/zksidecar/test/zktest"
)

var soundKeys = []string{
	"split=canary:5,Beta.v2:0.25%", "sticky=header:X-User", "response-timeout=off", "max-requests=10",
	"outliers=off", "last-resort=off", "close-on-leave=0s", "tls-name=shop.example.com",
}

func policyOf(t *testing.T, words ...string) (p Policy) {
	t.Helper()
	for _, word := range words {
		key, value, _ := strings.Cut(word, "=")
		if err := p.Set(key, value); err != nil {
			t.Fatal(err)
		}
	}
	return p
}

func TestPolicyKeys(t *testing.T) {
	p := policyOf(t, soundKeys...)
	if !reflect.DeepEqual(p.Split, []Share{{"canary", 5}, {"beta.v2", 0.25}}) || p.Sticky != (Sticky{StickyHeader, "X-User"}) || *p.ResponseTimeout != 0 ||
		p.MaxRequests != 10 || !p.NoOutliers || !p.NoLastResort || *p.CloseOnLeave != 0 || p.TLSName != "shop.example.com" {
		t.Errorf("got %#v", p)
	}
	data, _ := json.Marshal(p)
	if saved, err := ParsePolicy([]byte("\uFEFF" + string(data) + "\r\n")); err != nil || !reflect.DeepEqual(saved, p) {
		t.Errorf("%s came back as %v, %v", data, saved, err)
	}
}

func TestBadPolicyKeysSayWhatIsRight(t *testing.T) {
	for word, want := range map[string]string{
		"stiky=cookie": "the nearest is sticky", "timeout=2s": "the nearest is response-timeout", "max_requests=1": "the nearest is max-requests",
		"sticky=cookies": "the nearest is cookie", "sticky=header": "header:X-User", "sticky=header:a b": "header:X-User", "sticky=": "header:NAME or source",
		"sticky=cookie:": "cookie:PHPSESSID", "cookie-name=a;b": "letters", "cookie-name=__Host-a": "do not begin", "cookie-domain=a; Secure": "one domain", "cookie-age=12": "its unit",
		"outliers=of": "the nearest is off", "last-resort=false": "off or on",
		"split=canary": "canary:5", "split=canary:101": "0 to 100", "split=canary:-1": "0 to 100", "split=canary:NaN": "0 to 100",
		"split=a:60,b:40.01": "add up to 100.01", "split=a:1,A:2": "a once", "split=leader:5": "cannot have a share",
		"response-timeout=2": "its unit", "response-timeout=-1s": "1ms to 24h", "close-on-leave=25h": "0s to 24h",
		"max-requests=0": "from 1", "tls-name=*.example.com": "without *",
		"tls=require": "the nearest is required", "cookie-salt=": "16 to 128",
		"host=https://a": "one host name", "host=a\r\nb": "one host name", "host=": "one host name", "fallback=": "one service", "fallback=a,b": "one service",
	} {
		p := policyOf(t, soundKeys...)
		key, value, _ := strings.Cut(word, "=")
		if err := p.Set(key, value); err == nil || !strings.Contains(err.Error(), want) || !reflect.DeepEqual(p, policyOf(t, soundKeys...)) {
			t.Errorf("%s: got %v, want %q and no change", word, err, want)
		}
	}
}

func FuzzParsePolicy(f *testing.F) {
	for _, word := range append([]string{"new=\x1b[2J"}, soundKeys...) {
		key, value, _ := strings.Cut(word, "=")
		data, _ := json.Marshal(policyDocument{Version: 1, Keys: map[string]string{key: value}})
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		p, err := ParsePolicy(data)
		if text := p.String(); strings.ContainsFunc(text, unicode.IsControl) || err != nil && !p.IsZero() {
			t.Errorf("got %q, %v", text, err)
		}
	})
}

func connect(t *testing.T) (*session.Session, *zktest.Observer, *zktest.Relay) {
	t.Parallel()
	addr, chroot := zktest.Shared(t)
	relay := zktest.NewRelay(t, addr)
	client := session.New(session.Options{Ensemble: session.Ensemble{Servers: []string{relay.Addr}, Chroot: chroot}, Timeout: time.Minute}, slog.New(slog.DiscardHandler))
	var running sync.WaitGroup
	running.Go(func() { client.Run(t.Context()) })
	t.Cleanup(running.Wait)
	s, err := client.Session(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return s, zktest.Observe(t, addr+chroot), relay
}

func TestPolicyEditKeepsWhatANewerReleaseWrote(t *testing.T) {
	s, o, _ := connect(t)
	o.Put(DefaultLayout.Policy("orders"), `{"version":1,"salt":"s","keys":{"mirror":"shadow","sticky":"jwt"}}`)
	edit := PolicyEdit{Set: policyOf(t, "outliers=off")}
	if _, err := edit.Prepare(t.Context(), s, DefaultLayout, "orders"); !errors.Is(err, ErrUnreadablePolicy) || !strings.Contains(o.Get(DefaultLayout.Policy("orders")), "jwt") {
		t.Errorf("beside a value that is not known: %v", err)
	}
	edit.Unset = []string{"sticky"}
	if got, err := edit.Prepare(t.Context(), s, DefaultLayout, "orders"); err != nil || got.After.String() != `"mirror=shadow" (not known to this release) outliers=off` || got.After.Salt != "s" {
		t.Errorf("got %v, %v", got, err)
	}
	if _, err := (PolicyEdit{Unset: []string{"outlier"}}).Prepare(t.Context(), s, DefaultLayout, "orders"); !errors.Is(err, ErrUnknownPolicyKey) {
		t.Errorf("a misspelt key gives %v", err)
	}
	o.Put(DefaultLayout.Policy("orders"), `{"version":2}`)
	if _, err := edit.Prepare(t.Context(), s, DefaultLayout, "orders"); !errors.Is(err, ErrUnreadablePolicy) || o.Get(DefaultLayout.Policy("orders")) != `{"version":2}` {
		t.Errorf("a newer format gives %v", err)
	}
}

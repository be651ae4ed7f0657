package healthcheck

import (
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"
	"testing"
	"time"
)

func TestOnlyACleanNoFromARunningServerIsARefusal(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		status, _ := strconv.Atoi(r.URL.Path[1:])
		w.WriteHeader(status)
	}))
	defer server.Close()
	target := Target{Addr: server.Listener.Addr().(*net.TCPAddr).AddrPort(), Protocol: "http"}
	m := NewMonitor(Options{Timeout: 10 * time.Second}, nil, slog.New(slog.DiscardHandler))
	signOf := func(text string) Sign {
		check, err := Parse(text)
		if err != nil {
			t.Fatal(err)
		}
		_, failure := m.probe(t.Context(), check, target)
		return m.signOf(t.Context(), check, target, failure)
	}
	for check, want := range map[string]Sign{
		"/503": Refuses, "/404": Refuses, "exec:exit 1": Refuses, "exec:echo read-only transaction >&2; exit 2": Refuses,
		"/500": NoSign, "/502": NoSign, "exec:no-such-program": NoSign, "exec:echo sorry, too many clients already >&2; exit 1": NoSign, "ttl:1s": NoSign,
	} {
		if got := signOf(check); got != want {
			t.Errorf("%s gives %v, want %v", check, got, want)
		}
	}
	server.Close()
	if got := signOf("exec:exit 1"); got != Closed {
		t.Errorf("with a closed port: %v", got)
	}
}

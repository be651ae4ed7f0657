package doctor

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"slices"
	"testing"

	"github.com/zksidecar/zksidecar/discovery/catalog"
	"github.com/zksidecar/zksidecar/internal/api"
	"github.com/zksidecar/zksidecar/registry"
)

func TestAFallbacksAddressesAreNamedAsItsOwn(t *testing.T) {
	mux := http.NewServeMux()
	server := httptest.NewServer(mux) // the local API, and also the instance
	defer server.Close()
	addr := netip.MustParseAddrPort(server.Listener.Addr().String())
	services := catalog.New()
	services.SetNames([]string{"db", "replica"})
	services.Publish("replica", catalog.Listing{Policy: registry.Policy{Fallback: "db"}})
	services.Publish("db", catalog.Listing{Endpoints: []*catalog.Endpoint{{Instance: registry.Instance{Host: "127.0.0.1", Port: addr.Port()}, Addr: addr}}})
	chosen, err := services.Resolve("replica", catalog.Request{})
	if err != nil {
		t.Fatal(err)
	}
	for path, body := range map[string]any{"/v1/services/replica": api.NewService(chosen), "/v1/status": api.Status{}} {
		mux.HandleFunc(path, func(w http.ResponseWriter, _ *http.Request) { _ = json.NewEncoder(w).Encode(body) })
	}

	e := diagnosis{Options: Options{Name: "replica", Admin: addr}, status: &api.Status{}}
	e.asked(t.Context(), nil)
	for _, want := range []string{"replica has no instance, so its traffic goes to its fallback, db.", "db takes connections at " + addr.String() + "."} {
		if !slices.ContainsFunc(e.findings, func(f Finding) bool { return f.Message == want }) {
			t.Errorf("%q is not among %v", want, e.findings)
		}
	}
}

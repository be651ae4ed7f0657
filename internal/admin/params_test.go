package admin

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

// The server has no sidecar and no ZooKeeper, so a request that is not refused panics.
func TestAMisspeltServiceDoesNotChooseAll(t *testing.T) {
	handler := serverOn("127.0.0.1:8055").Handler()
	for _, pattern := range []string{
		"GET /v1/prometheus", "POST /v1/drain", "POST /v1/resume", "PUT /v1/maintenance", "DELETE /v1/maintenance",
	} {
		for query, want := range map[string]string{"services=a": "this route takes service", "service=a;b": "semicolon", "service=100%": "escape"} {
			method, path, _ := strings.Cut(pattern, " ")
			r, w := requestOf(caller{}, method, "http://127.0.0.1:8055"+path+"?"+query, nil), httptest.NewRecorder()
			handler.ServeHTTP(w, r)
			if w.Code != http.StatusBadRequest || !strings.Contains(w.Body.String(), want) {
				t.Errorf("%s?%s: %d %s", pattern, query, w.Code, w.Body)
			}
		}
	}
}

// As above, a request that is not refused panics.
func TestAnEmptyOrMisplacedServiceDoesNotChooseAll(t *testing.T) {
	handler := serverOn("127.0.0.1:8055").Handler()
	for _, pattern := range []string{"POST /v1/drain", "POST /v1/resume", "PUT /v1/maintenance", "DELETE /v1/maintenance"} {
		for _, c := range []struct{ query, body, want string }{
			{"?service=", "", "is empty"}, {"", "service=a", "reads no body"}, {"", `{"Service":"a"}`, "reads no body"},
		} {
			method, path, _ := strings.Cut(pattern, " ")
			r, w := requestOf(caller{}, method, "http://127.0.0.1:8055"+path+c.query, strings.NewReader(c.body)), httptest.NewRecorder()
			handler.ServeHTTP(w, r)
			if w.Code != http.StatusBadRequest || !strings.Contains(w.Body.String(), c.want) {
				t.Errorf("%s%s with the body %q: %d %s", pattern, c.query, c.body, w.Code, w.Body)
			}
		}
	}
}

func TestABodyThatNamesNoServiceIsIgnored(t *testing.T) {
	reached := false
	handle := unlessAllByMistake(func(http.ResponseWriter, *http.Request) error { reached = true; return nil })
	if err := handle(httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/v1/drain", strings.NewReader("{}"))); err != nil || !reached {
		t.Errorf("reached is %v, with the error %v", reached, err)
	}
}

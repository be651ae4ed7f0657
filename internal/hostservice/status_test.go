package hostservice

import "testing"

func TestAMarkNamesItsCheckWithoutCredentials(t *testing.T) {
	for check, want := range map[string]string{
		"http://:8080/health":                 "http://:8080/health",
		"http://:8080/health?code=hunter2":    "http://:8080/health",
		"/health?code=opensesame":             "/health",
		"https:///health?code=opensesame":     "https:///health",
		"https://hunter2@db/health":           "https://db/health",
		"http://db/aB3dE5gH7jK9mN1pQ3sT5v/up": "[the rest is hidden]",
		"exec:pg_isready xxxxx":               "exec:pg_isready xxxxx",
		"Dubbo heartbeat":                     "Dubbo heartbeat",
	} {
		if got := publicName(check); got != want {
			t.Errorf("%s became %s", check, got)
		}
	}
}

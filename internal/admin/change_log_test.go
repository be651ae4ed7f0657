package admin

import (
	"log/slog"
	"net/http"
	"testing"
	"time"
)

func TestRepeatedCountsDoNotFloodTheLog(t *testing.T) {
	var log repeats
	start := time.Now()
	for _, c := range []struct {
		user, path string
		after      time.Duration
		want       slog.Level
	}{
		{"ann", "/v1/ids/a", 0, slog.LevelInfo},
		{"ann", "/v1/ids/a", time.Second, slog.LevelDebug},
		{"bob", "/v1/ids/a", time.Second, slog.LevelInfo},
		{"ann", "/v1/counters/a", time.Second, slog.LevelInfo},
		{"ann", "/v1/counters/a", time.Second, slog.LevelDebug},
		{"ann", "/v1/locks/a", time.Second, slog.LevelInfo},
		{"ann", "/v1/locks/a", time.Second, slog.LevelInfo},
		{"ann", "/v1/ids/a", repeatPeriod, slog.LevelInfo},
	} {
		if got := log.level(requestOf(caller{name: c.user}, http.MethodPost, c.path, nil), start.Add(c.after)); got != c.want {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}

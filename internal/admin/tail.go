package admin

import (
	"context"
	"encoding/json"
	"net/http"
	"time"

	"github.com/zksidecar/zksidecar/balancer/recent"
	"github.com/zksidecar/zksidecar/internal/api"
)

// lostInterval is how often a reader that is too slow is told so.
const lostInterval = time.Second

func (s *Server) tailFilter(r *http.Request) (filter recent.Filter, err error) {
	query := r.URL.Query()
	filter.Failed, err = boolParam(r, "failed")
	if err != nil {
		return filter, err
	}
	if query.Has("slow") {
		filter.Slow, err = time.ParseDuration(query.Get("slow"))
		if err != nil || filter.Slow <= 0 {
			return filter, api.Errorf(http.StatusBadRequest, "slow must be a duration like 500ms")
		}
	}
	filter.Service, err = s.chosenService(r)
	return filter, err
}

// tail writes a line for each request, until the caller leaves or the server retires.
func (s *Server) tail(w http.ResponseWriter, r *http.Request) error {
	filter, err := s.tailFilter(r)
	if err != nil {
		return err
	}
	feed := s.opts.Recent.Feed()
	follower := feed.Follow(filter)
	defer feed.Unfollow(follower)

	w.Header().Set("Content-Type", api.TailType)
	stream, lines := http.NewResponseController(w), json.NewEncoder(w)
	// A caller that does not read must not keep an old process from exiting.
	defer context.AfterFunc(s.retired, func() { _ = stream.SetWriteDeadline(time.Now().Add(retireGrace)) })()
	ticker := time.NewTicker(lostInterval)
	defer ticker.Stop()
	for err == nil && (len(follower.Requests()) > 0 || stream.Flush() == nil) {
		select {
		case request := <-follower.Requests():
			err = lines.Encode(api.TailLine{Request: request})
		case <-ticker.C:
			if lost := follower.TakeLost(); lost > 0 {
				err = lines.Encode(api.TailLine{Lost: lost})
			}
		case <-r.Context().Done():
			return nil
		case <-s.retired.Done():
			return nil
		}
	}
	return nil // the caller has left
}

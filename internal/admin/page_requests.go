package admin

import (
	"slices"
	"strconv"

	"github.com/zksidecar/zksidecar/balancer/recent"
)

// The list of services shows few requests, and one service's view maxEntries of each kind.
const briefRequests = 5

// troubledRequests gives the latest failed and the latest slow requests that match, the newest
// first. Each kind has its own room, so that many slow ones hide no failure.
func troubledRequests(feed *recent.Feed, q pageQuery) (list []*recent.Request) {
	limit := briefRequests
	if q.Service != "" || q.Filter != "" {
		limit = maxEntries
	}
	listed := map[bool]int{}
	for _, r := range slices.Backward(feed.Save()) {
		words := []string{r.Service, r.Method, r.Path, strconv.Itoa(r.Status), r.Error, r.TraceID, r.RequestID}
		for _, try := range r.Tried {
			words = append(words, try.Instance.String(), try.Outcome)
		}
		if (q.Service == "" || q.Service == r.Service) && listed[r.Failed] < limit && q.matches(words...) {
			listed[r.Failed]++
			list = append(list, r)
		}
	}
	return list
}

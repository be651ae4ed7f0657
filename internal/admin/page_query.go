package admin

import (
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/zksidecar/zksidecar/internal/api"
)

// These bound the page, whatever the size of the registry.
const (
	maxNotices = 5
	maxEntries = 20 // of events, overrides and other short lists
	maxLabels  = 8
	// Up to maxCards services each get a table, with cardRows instances. More get a row each.
	maxCards    = 5
	cardRows    = 10
	rowsPerPage = 50
)

// pageQuery is what the page's address asks for.
type pageQuery struct {
	// Service is the one service to show, or empty for all.
	Service string
	Filter  string
	page    int // from 1
}

func newPageQuery(r *http.Request) pageQuery {
	query := r.URL.Query()
	page, _ := strconv.Atoi(query.Get("page")) // anything but a number is the first page
	return pageQuery{query.Get("service"), strings.TrimSpace(query.Get("q")), page}
}

// matches reports whether one of the texts contains the filter, in any letter case.
func (q pageQuery) matches(texts ...string) bool {
	filter := strings.ToLower(q.Filter)
	return filter == "" || slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(strings.ToLower(text), filter) })
}

// forInstancesOf gives the query for a service's instances. In a list of services, a filter
// that matches the service's name keeps them all. So does one that matches none of them, but a
// word that is shown beside the name.
func (q pageQuery) forInstancesOf(name string, words []string, matchesInstance bool) pageQuery {
	if q.Service == "" {
		if q.matches(name) || !matchesInstance && q.matches(words...) {
			q.Filter = ""
		}
		q.Service, q.page = name, 1
	}
	return q
}

// policyWords gives the keys as the page shows them. policy may be nil.
func policyWords(policy *api.Policy) (words []string) {
	if policy != nil {
		for _, key := range policy.Entries() {
			words = append(words, key.String())
		}
	}
	return words
}

// Link is a relative address that asks for the same.
func (q pageQuery) Link() string {
	query := url.Values{}
	if q.Service != "" {
		query.Set("service", q.Service)
	}
	if q.Filter != "" {
		query.Set("q", q.Filter)
	}
	if q.page > 1 {
		query.Set("page", strconv.Itoa(q.page))
	}
	return "?" + query.Encode()
}

// paged is one page of a list.
type paged[T any] struct {
	Items []T
	// From and To count from 1.
	From, To, Total int
	// Previous and Next are links, or empty at the ends.
	Previous, Next string
}

func pageOf[T any](items []T, size int, q pageQuery) paged[T] {
	pages := max(1, (len(items)+size-1)/size)
	page := min(max(q.page, 1), pages)
	from, to := (page-1)*size, min(page*size, len(items))
	result := paged[T]{Items: items[from:to], From: from + 1, To: to, Total: len(items)}
	if page > 1 {
		q.page = page - 1
		result.Previous = q.Link()
	}
	if page < pages {
		q.page = page + 1
		result.Next = q.Link()
	}
	return result
}

// capped is the beginning of a list, and how many items were left out.
type capped[T any] struct {
	Items []T
	More  int
}

func firstOf[T any](items []T, limit int) capped[T] {
	shown := min(len(items), limit)
	return capped[T]{items[:shown], len(items) - shown}
}

package admin

import (
	"cmp"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/zksidecar/zksidecar/internal/api"
)

// withParams refuses a query that handle would not read in full: a misspelt "service" must not
// choose every service. A name that ends with "..." may be repeated.
func withParams(handle handler, params ...string) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		query, err := url.ParseQuery(r.URL.RawQuery)
		if err != nil {
			return api.Errorf(http.StatusBadRequest, "the query: %v", err)
		}
		for param, values := range query {
			takes := func(p string) bool {
				name, repeatable := strings.CutSuffix(p, "...")
				return name == param && (repeatable || len(values) == 1)
			}
			if !slices.ContainsFunc(params, takes) {
				return api.Errorf(http.StatusBadRequest, "the parameter %q is unknown or repeated; this route takes %s",
					param, cmp.Or(strings.Join(params, ", "), "none"))
			}
		}
		return handle(w, r)
	}
}

// boolParam is false if the query lacks it.
func boolParam(r *http.Request, name string) (bool, error) {
	query := r.URL.Query()
	value := query.Get(name)
	if query.Has(name) && value != "true" && value != "false" {
		return false, api.Errorf(http.StatusBadRequest, "%s must be true or false", name)
	}
	return value == "true", nil
}

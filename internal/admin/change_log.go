package admin

import (
	"net/http"
)

// logged names the user of each change. It leaves out what only renews a lease or a check.
func (s *Server) logged(rt route) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		switch {
		case rt.access == control:
			// This comes first, so that the lines about its effects follow it.
			s.log.Info("a command has arrived", changeOf(r)...)
		case rt.access == credentials && r.Method != http.MethodGet && r.Method != http.MethodHead && rt.pattern != renewLockPattern:
			err := rt.handle(w, r)
			if err == nil || statusOf(err) == http.StatusGatewayTimeout {
				s.opts.RecipeLog.Info("changed through the API", append(changeOf(r), "confirmed", err == nil)...)
			}
			return err
		}
		return rt.handle(w, r)
	}
}

// changeOf leaves out the query, in which a lease is a secret.
func changeOf(r *http.Request) []any {
	attributes := []any{"request", r.Method + " " + r.URL.Path, "user", callerOf(r).name}
	if service := hostService(r); service != "" {
		attributes = append(attributes, "service", service)
	}
	return attributes
}

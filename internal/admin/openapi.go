package admin

import (
	_ "embed"
	"io"
	"net/http"
)

//go:embed openapi.yaml
var openAPIDocument string

func (*Server) openAPI(w http.ResponseWriter, _ *http.Request) error {
	// Browsers show plain text, where they would download application/yaml.
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	_, _ = io.WriteString(w, openAPIDocument) // fails only if the caller has left
	return nil
}

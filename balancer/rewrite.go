package balancer

import (
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// rewrite makes the outgoing request. Most of it puts back what ReverseProxy has
// tidied away, since the instance is to get what the client sent.
func rewrite(pr *httputil.ProxyRequest) {
	in, out, x := pr.In, pr.Out, exchangeOf(pr.In)
	out.URL = verbatimURL(x.route.strip(x.outcome.target))

	for _, name := range []string{"Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto"} {
		if values := in.Header[name]; values != nil && !httpguts.HeaderValuesContainsToken(in.Header["Connection"], name) {
			out.Header[name] = values
		}
	}
	appendTo(out.Header, "X-Forwarded-For", addrPort(x.conn.RemoteAddr()).Addr().String())
	appendTo(out.Header, "Via", strings.TrimPrefix(in.Proto, "HTTP/")+" "+x.b.via)
	if x.route.prefix != "" {
		outer := strings.TrimSuffix(out.Header.Get("X-Forwarded-Prefix"), "/")
		out.Header.Set("X-Forwarded-Prefix", outer+x.route.prefix)
	}

	// Java's client offers h2c on every new connection. If an instance took it up,
	// all later requests would go to that instance, whatever service they named.
	if httpguts.HeaderValuesContainsToken(out.Header["Upgrade"], "h2c") {
		out.Header.Del("Upgrade")
		out.Header.Del("Connection")
	}
}

func appendTo(header http.Header, name, value string) {
	if prior := header[name]; len(prior) > 0 {
		value = strings.Join(prior, ", ") + ", " + value
	}
	header[name] = []string{value}
}

// originForm returns a request's path and query as they were sent.
func originForm(r *http.Request) string {
	if !r.URL.IsAbs() {
		return r.RequestURI
	}
	_, rest, _ := strings.Cut(r.RequestURI, "://")
	start := strings.IndexAny(rest, "/?")
	if start < 0 {
		return "/"
	}
	return "/" + strings.TrimPrefix(rest[start:], "/")
}

// verbatimURL returns a URL that net/http writes as exactly this target.
func verbatimURL(target string) *url.URL {
	path, query, hasQuery := strings.Cut(target, "?")
	u := &url.URL{Opaque: path, RawQuery: query, ForceQuery: hasQuery}
	if strings.HasPrefix(path, "//") {
		// As Opaque this would be taken for a host. As a path it is kept too, except
		// that bytes which no URL may hold are escaped.
		u.Opaque, u.RawPath = "", path
		u.Path, _ = url.PathUnescape(path) // the server has checked the escapes
	}
	return u
}

package balancer

import (
	"cmp"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/zksidecar/zksidecar/balancer/internal/message"
)

// With routing by path, an instance does not see the first segment of the client's URLs.
// The paths that it sends back in headers get that prefix again.

// strip returns the target that the instance gets.
func (r *route) strip(target string) string {
	rest := target[len(r.prefix):]
	r.bare = !strings.HasPrefix(rest, "/")
	if r.bare {
		return "/" + rest
	}
	return rest
}

// announcePrefix adds the prefix to that of any proxy before us. From then on the two count
// as one, because that is what the client's URLs begin with.
func (r *route) announcePrefix(header *message.Header) {
	i := header.Merge(message.ForwardedPrefix, ", ")
	if i < 0 {
		*header = append(*header, message.Field{Name: "X-Forwarded-Prefix", Value: r.prefix, Kind: message.ForwardedPrefix})
		return
	}
	whole := strings.TrimSuffix((*header)[i].Value, "/") + r.prefix
	(*header)[i].Value = whole
	if whole[0] == '/' && !strings.HasPrefix(whole, "//") && !strings.ContainsAny(whole, ",; \t\\") {
		r.prefix = whole
	}
}

// urlRewriter knows both sides of one request.
type urlRewriter struct {
	route
	req      *message.Request // as the instance got it
	host     string           // as the client sent it
	instance identity
}

func (r urlRewriter) restorePrefix(header message.Header) {
	changeURLs(header, r.restoreInURL, r.restoreInCookie)
}

// changeURLs changes the fields of a response that say where a client is to go, or to send a cookie.
func changeURLs(header message.Header, changeURL, changeCookie func(string) string) {
	for i := range header {
		switch f := &header[i]; f.Kind {
		case message.Location, message.ContentLocation:
			f.Value = changeURL(f.Value)
		case message.Refresh:
			if delay, link, found := strings.Cut(f.Value, "="); found {
				f.Value = delay + "=" + insideQuotes(link, changeURL)
			}
		case message.SetCookie:
			f.Value = changeCookie(f.Value)
		}
	}
}

func insideQuotes(s string, change func(string) string) string {
	s = message.TrimSpace(s)
	if last := len(s) - 1; last > 0 && (s[0] == '"' || s[0] == '\'') && s[last] == s[0] {
		return s[:1] + change(s[1:last]) + s[last:]
	}
	return change(s)
}

// restoreInURL keeps the bytes of the path, which package url would escape anew.
func (r urlRewriter) restoreInURL(link string) string {
	end := strings.IndexAny(link, ":/?#")
	scheme, rest := "", link
	if end >= 0 && link[end] == ':' {
		scheme, rest = link[:end], link[end+1:]
	}
	switch {
	case strings.HasPrefix(rest, "//"):
		end := strings.IndexAny(rest[2:]+"/", "/?#") + 2
		if authority, path := rest[2:end], rest[end:]; authority != "" && strings.EqualFold(authority, r.host) {
			return link[:len(link)-len(path)] + r.restoreInPath(path)
		} else if r.namesInstance(scheme, authority) {
			return r.restoreInPath(path)
		}
	case strings.HasPrefix(link, "/"):
		return r.restoreInPath(link)
	case scheme == "" && link != "" && end != 0:
		return r.restoreInRelative(link)
	}
	return link
}

// namesInstance recognizes an instance's own port, which nginx joins to the client's host name.
func (r urlRewriter) namesInstance(scheme, authority string) bool {
	u := url.URL{Host: authority}
	port := cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[strings.ToLower(scheme)])
	return port == strconv.Itoa(int(r.instance.addr.Port())) &&
		slices.Contains([]string{hostnameOf(r.req.Host), r.instance.addr.Addr().String(), strings.ToLower(r.instance.host)}, hostnameOf(authority))
}

// restoreInRelative changes only a link that the client would resolve to a place outside the prefix.
func (r urlRewriter) restoreInRelative(link string) string {
	path, _, _ := strings.Cut(r.req.Target, "?")
	rest, depth := link, strings.Count(path, "/")-1
	for ; strings.HasPrefix(rest, "../"); depth-- {
		rest = rest[len("../"):]
	}
	if r.bare || depth < 0 {
		return r.prefix + "/" + rest
	}
	return link
}

// restoreInPath leaves a path that has the prefix already: the instance has used X-Forwarded-Prefix.
func (r urlRewriter) restoreInPath(path string) string {
	if rest, found := strings.CutPrefix(path, r.prefix); found && (rest == "" || strings.ContainsAny(rest[:1], "/?#;")) {
		return path
	}
	return r.prefix + path
}

func (r urlRewriter) restoreInCookie(cookie string) string {
	if _, fixedPath := message.CutPrefixFold(cookie, "__Host-"); fixedPath {
		return cookie // a browser drops it unless its path is "/"
	}
	parts := strings.Split(cookie, ";")
	for i := 1; i < len(parts); i++ {
		if name, path, _ := strings.Cut(parts[i], "="); message.EqualFold(message.TrimSpace(name), "path") {
			parts[i] = name + "=" + insideQuotes(path, r.restoreInCookiePath)
		}
	}
	return strings.Join(parts, ";")
}

func (r urlRewriter) restoreInCookiePath(path string) string {
	switch {
	case path == "/":
		return r.prefix // which also matches the prefix without a slash
	case strings.HasPrefix(path, "/"):
		return r.restoreInPath(path)
	default:
		return path
	}
}

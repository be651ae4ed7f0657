package balancer

import (
	"net/http"
	"slices"
	"strings"

	"github.com/zksidecar/zksidecar/balancer/internal/message"
)

// rewriteRequest makes the request what the instance is to get.
func (x *exchange) rewriteRequest() {
	req, header := x.req, &x.req.Header
	if slices.ContainsFunc(*header, func(f message.Field) bool { return isHopByHop(f.Kind) }) {
		// Java's client offers h2c on every new connection. If an instance took it up,
		// all later requests would go to that instance, whatever service they named.
		upgrade := req.Version == message.HTTP11 && header.HasToken(message.Connection, "upgrade") && !header.HasToken(message.Upgrade, "h2c")
		takesTrailers := header.HasToken(message.TE, "trailers")
		removeHopByHop(header, upgrade)
		if takesTrailers {
			header.Add("TE", "trailers")
		}
	}
	addToList(header, "X-Forwarded-For", x.peerIP)
	addToList(header, "Via", x.port.b.via[req.Version])
	if lane := x.call.request.Lane; lane != "" {
		x.passLaneOn(lane)
	}
	if host := x.call.policy().Host; host != "" {
		x.replaceHost(host)
	}
	if x.route.prefix != "" {
		req.Target = x.route.strip(req.Target)
		x.route.announcePrefix(header)
	}
}

// rewriteResponse makes res what the client is to get.
func (x *exchange) rewriteResponse() {
	res := &x.res
	removeHopByHop(&res.Header, res.Status == http.StatusSwitchingProtocols || res.Status == http.StatusUpgradeRequired)
	if host := x.call.policy().Host; host != "" {
		x.restoreHost(host)
	}
	if x.route.prefix != "" {
		urlRewriter{x.route, x.req, x.outcome.host, x.call.instance.identity}.restorePrefix(res.Header)
	}
	// A client whose login has ended must learn that from its own connection.
	res.Close = res.Close && x.login != nil || x.port.IsDraining()
}

// removeHopByHop removes the fields that concern only one connection (RFC 9110, section
// 7.6.1). The codecs write their own, in the place of any Host and framing field.
func removeHopByHop(header *message.Header, keepUpgrade bool) {
	var named map[string]bool
	for name := range header.Tokens(message.Connection) {
		if !message.EqualFold(name, "keep-alive") && !message.EqualFold(name, "close") {
			if named == nil {
				named = map[string]bool{}
			}
			named[strings.ToLower(name)] = true
		}
	}
	*header = slices.DeleteFunc(*header, func(f message.Field) bool {
		switch f.Kind {
		case message.Host, message.ContentLength, message.TransferEncoding:
			return false
		case message.Upgrade:
			return !keepUpgrade
		default:
			return isHopByHop(f.Kind) || named != nil && named[f.LowerName()]
		}
	})
}

func isHopByHop(kind message.Kind) bool {
	return kind.OfHTTP1Connection() || kind == message.TE || kind == message.ProxyAuthenticate || kind == message.ProxyAuthorization
}

// removeForbiddenTrailers removes the fields that would do harm if a peer took them for a
// part of the header.
func removeForbiddenTrailers(piece *message.Piece) {
	piece.Trailer = slices.DeleteFunc(piece.Trailer, func(f message.Field) bool {
		return isHopByHop(f.Kind) || f.Kind == message.ContentLength || f.Kind == message.Host ||
			f.Kind == message.ForwardedFor || f.Kind == message.ForwardedPrefix
	})
}

// addToList adds a value to the end of the list that the header has, if any.
func addToList(header *message.Header, name, value string) {
	switch i := header.Merge(message.KindOf(name), ", "); {
	case i < 0:
		header.Add(name, value)
	case (*header)[i].Value == "":
		(*header)[i].Value = value
	default:
		(*header)[i].Value += ", " + value
	}
}

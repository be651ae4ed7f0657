package http1

import (
	"net/http"
	"strings"

	"github.com/zksidecar/zksidecar/balancer/internal/message"
)

// parseRequest reads a whole head into req, which has been Reset.
func parseRequest(req *message.Request, head string) error {
	line, fields := cutLine(head)
	err := parseRequestLine(req, line)
	if err != nil {
		return err
	}
	req.Header, err = parseStrictly(req.Header, fields)
	if err != nil {
		return err
	}
	if err := findHost(req); err != nil {
		return err
	}
	return findRequestLength(req)
}

var errNotHTTP = message.Invalid("the first line is not a method, a target and a version of HTTP")

// checkStart refuses at once what can never become a request, such as a TLS handshake.
func checkStart(partial string) error {
	if n := message.TokenLength(partial); n < len(partial) && partial[n] != ' ' && partial != "\r" {
		return errNotHTTP
	}
	if strings.Contains(partial, "\n") && !strings.HasPrefix(http2Preface, partial) {
		line, _ := cutLine(partial)
		return parseRequestLine(new(message.Request), line)
	}
	return nil
}

func parseRequestLine(req *message.Request, line string) error {
	method, rest, _ := strings.Cut(line, " ")
	target, version, _ := strings.Cut(rest, " ")
	major, minor, ok := parseVersion(version)
	if !ok || !message.IsToken(method) {
		return errNotHTTP
	}
	if major != 1 {
		return &message.InvalidError{Status: http.StatusHTTPVersionNotSupported, Cause: version + " is not supported in this form"}
	}
	req.Method = method
	if minor == 0 {
		req.Version = message.HTTP10
	}
	if method == http.MethodConnect {
		req.Proxied = true
		req.Host = target
	} else {
		req.Target = cutOrigin(req, target)
		if !message.IsTarget(method, req.Target) {
			return message.Invalid("the target must be a path, or a URL that begins with http:// or https://")
		}
	}
	if req.Proxied && (req.Host == "" || !message.IsHost(req.Host)) {
		return message.Invalid("the target has no valid host")
	}
	return nil
}

func parseVersion(s string) (major, minor int, ok bool) {
	if len(s) != len("HTTP/1.1") || s[:5] != "HTTP/" || s[6] != '.' || !isDigit(s[5]) || !isDigit(s[7]) {
		return 0, 0, false
	}
	return int(s[5] - '0'), int(s[7] - '0'), true
}

func isDigit(b byte) bool { return '0' <= b && b <= '9' }

// cutOrigin moves the scheme and the host of a whole URL to req, and returns the rest.
func cutOrigin(req *message.Request, target string) string {
	target, req.Proxied = message.CutPrefixFold(target, "http://")
	if !req.Proxied {
		target, req.WantsTLS = message.CutPrefixFold(target, "https://")
		if !req.WantsTLS {
			return target
		}
		req.Proxied = true
	}
	end := strings.IndexAny(target, "/?#\\")
	if end < 0 {
		end = len(target)
	}
	user := strings.LastIndexByte(target[:end], '@')
	req.Host, target = target[user+1:end], target[end:]
	if target == "" || target[0] == '?' {
		return "/" + target
	}
	return target
}

// findHost reads the Host field. The host in a whole URL replaces it (RFC 9112, section 3.2.2).
func findHost(req *message.Request) error {
	switch i := req.Header.Index(message.Host); {
	case i < 0 && req.Version == message.HTTP11 && req.Method != http.MethodConnect:
		return message.Invalid("HTTP/1.1 needs a Host header")
	case i < 0:
	case req.Header[i+1:].Has(message.Host), !message.IsHost(req.Header[i].Value):
		return message.Invalid("the Host header is repeated or malformed")
	case !req.Proxied:
		req.Host = req.Header[i].Value
	}
	return nil
}

func findRequestLength(req *message.Request) error {
	length, err := req.Header.TakeLength()
	switch coding := req.Header.Merge(message.TransferEncoding, ", "); {
	case err != nil:
		return err
	case coding < 0:
		req.Length = max(length, 0)
	case req.Version == message.HTTP10:
		return message.Invalid("HTTP/1.0 has no Transfer-Encoding")
	case length != message.UnknownLength:
		return message.Invalid("the request has both Content-Length and Transfer-Encoding")
	case !message.EqualFold(req.Header[coding].Value, "chunked"):
		return &message.InvalidError{Status: http.StatusNotImplemented, Cause: "the only Transfer-Encoding that is supported is chunked"}
	default:
		req.Length = message.UnknownLength
	}
	return nil
}

// keepsAlive reports whether the sender of a message takes another on its connection.
func keepsAlive(version message.Version, header message.Header) bool {
	return !header.HasToken(message.Connection, "close") &&
		(version != message.HTTP10 || header.HasToken(message.Connection, "keep-alive"))
}

package healthcheck

import (
	"cmp"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
)

// maxQuoted bounds each part of a reply in an error, so that the advice fits in maxOutput.
const maxQuoted = 150

const hostAdvice = "if the service expects its own name, give --check-header 'Host: NAME'"

const certificateAdvice = "give a client certificate that it trusts, with --upstream-cert and --upstream-key"

// explainStatus says who gave a status that does not pass, and which flag would help.
func explainStatus(u *url.URL, resp *http.Response, body string, opts Options) error {
	quote := func(text string) string {
		text = clip(opts.Headers.mask(text))
		return clip(text[:min(len(text), maxQuoted)])
	}
	message := quote(resp.Status) + " from " + u.Host
	location, err := url.Parse(resp.Header.Get("Location"))
	if err != nil {
		location = &url.URL{}
	}
	if location.String() != "" {
		message += ", Location: " + quote(redacted(location))
	} else if body := quote(bodyText(resp.Header, opts.Headers.mask(body))); body != "" {
		message += ": " + body
	}
	advice := statusAdvice(resp.StatusCode, u.Scheme == "http" && location.Scheme == "https", opts)
	// nginx completes the handshake, and then refuses the request.
	if resp.StatusCode == http.StatusBadRequest && strings.Contains(body, "SSL certificate") {
		advice = certificateAdvice
	}
	if advice != "" {
		message += "; " + advice
	}
	return errors.New(clip(message))
}

// statusAdvice has none for a 5xx, which means that the service is not healthy.
func statusAdvice(code int, redirectsToTLS bool, opts Options) string {
	accept := "if this status means healthy, give " + opts.Statuses.flagWith(code)
	switch {
	case code >= http.StatusInternalServerError:
		return ""
	case redirectsToTLS && !opts.Headers.has("X-Forwarded-Proto"):
		return "try --check-header 'X-Forwarded-Proto: https', or " + accept
	case code == http.StatusUnauthorized:
		return "give credentials with --check-header 'Authorization: ...', or " + accept
	case opts.Headers.has("Host"):
		return accept
	case code == http.StatusBadRequest, code == http.StatusForbidden, code == http.StatusNotFound, code == http.StatusMisdirectedRequest:
		return hostAdvice
	default:
		return accept
	}
}

// explainNoReply adds the address, and advice, to the error of a request.
func explainNoReply(u *url.URL, err error, headers Headers) error {
	if isDialError(err) {
		return err // it has the address
	}
	advice := ""
	if _, untrusted := errors.AsType[x509.UnknownAuthorityError](err); untrusted {
		advice = "; give its authority with --upstream-ca"
	} else if isTLSAlert(err) && strings.Contains(err.Error(), "certificate") {
		advice = "; " + certificateAdvice
	} else if !headers.has("Host") && (isTLSAlert(err) || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)) {
		advice = "; " + hostAdvice
	}
	cause := clip(headers.mask(err.Error()))
	return fmt.Errorf("no reply from %s: %s%s", u.Host, strings.ToValidUTF8(cause[:min(len(cause), 2*maxQuoted)], ""), advice)
}

func isDialError(err error) bool { return failedOperation(err) == "dial" }

// isTLSAlert reports whether the server refused the handshake. The library exports no
// type for that; TestTLSServerNameComesFromTheHostHeader holds the text.
func isTLSAlert(err error) bool { return failedOperation(err) == "remote error" }

func failedOperation(err error) string {
	op, _ := errors.AsType[*net.OpError](err)
	return cmp.Or(op, &net.OpError{}).Op
}

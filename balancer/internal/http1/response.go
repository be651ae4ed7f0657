package http1

import (
	"net/http"
	"strconv"
	"strings"

	"github.com/zksidecar/zksidecar/balancer/internal/message"
)

// parseResponse reads a whole head into res, whose Header it uses again. It reports
// whether the body comes in chunks. A connection that brought anything irregular is not
// used again, because the instance's idea of where the response ends may not be ours.
func parseResponse(res *message.Response, head, method string) (chunked bool, err error) {
	*res = message.Response{Version: message.HTTP11, Header: res.Header[:0]}
	line, fields := cutLine(head)
	if err := parseStatusLine(res, line); err != nil {
		return false, err
	}
	res.Header, res.Close, err = parseLeniently(res.Header, fields)
	if err != nil {
		return false, err
	}
	res.Close = res.Close || !keepsAlive(res.Version, res.Header)
	if message.HasNoBody(method, res.Status) {
		dropFalseLength(res)
		return false, nil
	}
	return findResponseLength(res)
}

func parseStatusLine(res *message.Response, line string) error {
	version, rest, _ := strings.Cut(line, " ")
	code, reason, _ := strings.Cut(strings.TrimLeft(rest, " "), " ")
	major, minor, ok := parseVersion(version)
	status, err := strconv.Atoi(code)
	if !ok || major != 1 || err != nil || len(code) != 3 || status < http.StatusContinue {
		return message.Invalid("its first line is %.40q, which is not HTTP/1", line)
	}
	res.Status, res.Reason = status, withoutControls(reason)
	if minor == 0 {
		res.Version = message.HTTP10
	}
	return nil
}

// dropFalseLength is for a response without a body. That to HEAD, and 304, may give the
// length that a body would have had.
func dropFalseLength(res *message.Response) {
	length, err := res.Header.TakeLength()
	if err != nil || res.Status < http.StatusOK || res.Status == http.StatusNoContent && length > 0 {
		res.Header.Delete(message.ContentLength)
		res.Close = res.Close || length != message.UnknownLength
	}
}

func findResponseLength(res *message.Response) (chunked bool, err error) {
	codings := 0
	for coding := range res.Header.Tokens(message.TransferEncoding) {
		// An application that copies another server's headers makes its own server say
		// "chunked" twice, while the body is in chunks once.
		codings++
		if message.EqualFold(coding, "chunked") {
			chunked = true
		} else if !message.EqualFold(coding, "identity") {
			return false, message.Invalid("its Transfer-Encoding is %.40q, and only chunked is supported", coding)
		}
	}
	if chunked {
		res.Close = res.Close || codings > 1 || res.Version == message.HTTP10 || res.Header.Has(message.ContentLength)
		res.Header.Delete(message.ContentLength)
		res.Length = message.UnknownLength
		return true, nil
	}
	res.Length, err = res.Header.TakeLength()
	res.Close = res.Close || res.Length == message.UnknownLength || codings > 0
	return false, err
}

package format

import (
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"regexp"
	"strconv"
	"strings"
)

// dubboURL is the name of a node under the Dubbo root, taken apart.
//
// Dubbo's URLs are not RFC 3986's: values are never escaped on their own, and
// IPv6 comes without brackets. So net/url refuses names that Java accepts.
//
// No error in this file quotes the name, which may hold a token or a password.
type dubboURL struct {
	scheme string
	host   string // canonical; see parseHost
	port   uint16 // 0 if there is none
	path   string
	params params
}

var (
	schemePattern   = regexp.MustCompile(`^[a-zA-Z][a-zA-Z0-9+._-]{0,31}$`)
	hostNamePattern = regexp.MustCompile(`^[a-z0-9_][a-z0-9_.-]*$`)
)

func parseDubboURL(node string) (dubboURL, error) {
	text, err := url.QueryUnescape(node)
	if err != nil {
		return dubboURL{}, errors.New("the node's name has a bad % escape")
	}
	return parseUnescapedURL(text)
}

func parseUnescapedURL(text string) (dubboURL, error) {
	text, query, _ := strings.Cut(text, "?")
	scheme, rest, found := strings.Cut(text, "://")
	if !found || !schemePattern.MatchString(scheme) {
		return dubboURL{}, errors.New("the node's name is not a URL")
	}
	authority, path, _ := strings.Cut(rest, "/")
	host, port, err := parseAddress(authority[strings.LastIndexByte(authority, '@')+1:])
	if err != nil {
		return dubboURL{}, err
	}
	return dubboURL{strings.ToLower(scheme), host, port, path, parseParams(query)}, nil
}

// parseAddress reads "host" or "host:port". It splits at the last colon, as
// Dubbo does, so IPv6 needs brackets only where it has no port.
func parseAddress(text string) (host string, port uint16, err error) {
	if i := strings.LastIndexByte(text, ':'); i > strings.LastIndexByte(text, ']') {
		number, err := strconv.ParseUint(text[i+1:], 10, 16)
		if err != nil {
			return "", 0, errors.New("the port is not a number up to 65535")
		}
		text, port = text[:i], uint16(number)
	}
	host, err = parseHost(text)
	return host, port, err
}

// parseHost gives each host one spelling, so that nodes and rules compare as
// strings. A zone is dropped: it names an interface of the writer's machine.
func parseHost(text string) (string, error) {
	if addr, err := netip.ParseAddr(strings.Trim(text, "[]")); err == nil {
		return addr.WithZone("").Unmap().String(), nil
	}
	name := strings.ToLower(text)
	if len(name) > 253 || !hostNamePattern.MatchString(name) {
		return "", errors.New("the host is neither an IP address nor a host name")
	}
	return name, nil
}

// params are a Dubbo URL's parameters, or an instance's metadata. As in Dubbo,
// an empty value is the same as none.
type params map[string]string

func parseParams(query string) params {
	p := params{}
	for pair := range strings.SplitSeq(query, "&") {
		key, value, _ := strings.Cut(strings.TrimSpace(pair), "=")
		p[key] = value
	}
	return p
}

// get falls back on "default.<key>", which is how Dubbo 2.6 writes a setting
// that was made for all of an application's services.
func (p params) get(key string) string {
	if value := p[key]; value != "" {
		return value
	}
	return p["default."+key]
}

// integer reads a Java int or long. One below zero counts as zero.
func (p params) integer(key string, bits int, absent int64) (int64, error) {
	text := p.get(key)
	if text == "" {
		return absent, nil
	}
	n, err := strconv.ParseInt(text, 10, bits)
	if err != nil {
		return 0, fmt.Errorf("the %s is not a whole number that Java can read", key)
	}
	return max(n, 0), nil
}

func (p params) boolean(key string, absent bool) bool { return javaBoolean(p.get(key), absent) }

// javaBoolean reads text as Boolean.parseBoolean does.
func javaBoolean(text string, absent bool) bool {
	if text != "" {
		return strings.EqualFold(text, "true")
	}
	return absent
}

// splitList reads values that commas separate.
func splitList(text string) []string {
	var values []string
	for value := range strings.SplitSeq(text, ",") {
		value = strings.TrimSpace(value)
		if value != "" {
			values = append(values, value)
		}
	}
	return values
}

// group is the Dubbo group, of which nonDubboGroup does not count as one.
func (p params) group() string {
	if group := p.get("group"); group != nonDubboGroup {
		return group
	}
	return ""
}

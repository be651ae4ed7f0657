package session

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const defaultPort = "2181"

var hostName = regexp.MustCompile(`^[A-Za-z0-9_]([A-Za-z0-9_.-]*)$`)

// Ensemble says where ZooKeeper is.
type Ensemble struct {
	Servers []string // host:port, names unresolved
	Chroot  string   // empty, or a path that is put in front of every other
}

// ParseEnsemble reads a connect string as Java takes it ("a:2181,b:2181/chroot")
// or as Dubbo does ("zookeeper://a:2181?backup=b:2181").
func ParseEnsemble(text string) (Ensemble, error) {
	text = strings.TrimSpace(text)
	if strings.Contains(text, "@") {
		return Ensemble{}, errors.New("credentials do not belong in a connect string; put user:password in a file and give --zk-auth-file")
	}
	var backups []string
	if scheme, rest, ok := strings.Cut(text, "://"); ok {
		if scheme != "zookeeper" {
			return Ensemble{}, fmt.Errorf("%q is not a ZooKeeper scheme; write host:port,host:port or zookeeper://host:port", scheme)
		}
		var query string
		text, query, _ = strings.Cut(rest, "?")
		for param := range strings.FieldsFuncSeq(query, func(r rune) bool { return r == '&' }) {
			switch key, value, _ := strings.Cut(param, "="); key {
			case "backup":
				backups = append(backups, value)
			case "group":
				return Ensemble{}, errors.New("group= is Dubbo's name for the root; remove it and give --dubbo-root")
			case "username", "password":
				return Ensemble{}, fmt.Errorf("%s= does not belong in a connect string; put user:password in a file and give --zk-auth-file", key)
			}
		}
	}

	var e Ensemble
	servers, chroot, _ := strings.Cut(text, "/")
	if chroot = strings.TrimSuffix(chroot, "/"); chroot != "" {
		e.Chroot = "/" + chroot
		if strings.Contains(chroot, ",") && strings.Contains(chroot, ":") {
			return Ensemble{}, fmt.Errorf("the chroot %q holds a server; write it once, after the last server", e.Chroot)
		}
		if err := ValidatePath(e.Chroot); err != nil {
			return Ensemble{}, fmt.Errorf("chroot: %w", err)
		}
	}
	for server := range strings.SplitSeq(servers+","+strings.Join(backups, ","), ",") {
		if server = strings.TrimSpace(server); server == "" {
			continue
		}
		server, err := withPort(server)
		if err != nil {
			return Ensemble{}, err
		}
		e.Servers = append(e.Servers, server)
	}
	if len(e.Servers) == 0 {
		return Ensemble{}, errors.New("no server is named; write host:port,host:port")
	}
	return e, nil
}

func withPort(server string) (string, error) {
	full := server
	if !strings.Contains(server, ":") || strings.HasSuffix(server, "]") {
		full += ":" + defaultPort
	}
	host, port, err := net.SplitHostPort(full)
	if _, notIP := netip.ParseAddr(host); err != nil || (notIP != nil && !hostName.MatchString(host)) {
		return "", fmt.Errorf("%q is not a server; write host:port, with commas between servers and brackets around an IPv6 address", server)
	}
	if n, err := strconv.ParseUint(port, 10, 16); err != nil || n == 0 {
		return "", fmt.Errorf("%q has a bad port; use a number from 1 to 65535", server)
	}
	return net.JoinHostPort(host, port), nil
}

// String gives the connect string with the servers sorted, so that it is the
// same however the ensemble was written.
func (e Ensemble) String() string {
	return strings.Join(slices.Sorted(slices.Values(e.Servers)), ",") + e.Chroot
}

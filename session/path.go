package session

import (
	"fmt"
	"strings"
	"unicode"
)

// ValidatePath says why ZooKeeper would refuse a path, if it would.
func ValidatePath(path string) error {
	if path == "/" {
		return nil
	}
	if !strings.HasPrefix(path, "/") {
		return fmt.Errorf("the path %q must start with /", path)
	}
	for name := range strings.SplitSeq(path[1:], "/") {
		switch name {
		case "":
			return fmt.Errorf("the path %q must not end with / or hold //", path)
		case ".", "..":
			return fmt.Errorf("the path %q must not hold %q as a name", path, name)
		}
	}
	for _, r := range path {
		// Java sees a character past U+FFFF as surrogates, which are forbidden.
		if unicode.IsControl(r) || (0xD800 <= r && r <= 0xF8FF) || r >= 0xFFF0 {
			return fmt.Errorf("the path %q holds %U, which ZooKeeper does not allow", path, r)
		}
	}
	return nil
}

// IsNodeName reports whether text can be the name of one node.
func IsNodeName(text string) bool {
	return text != "" && !strings.Contains(text, "/") && ValidatePath("/"+text) == nil
}

// withoutURL makes a path fit for an error. Dubbo names a node by an encoded
// URL, which can hold a token or a password.
func withoutURL(path string) string {
	if scheme, _, found := strings.Cut(path, "%3A%2F%2F"); found {
		return scheme + "%3A%2F%2F…"
	}
	return path
}

// onServer is the name that the server has for a path.
func (e Ensemble) onServer(path string) string {
	if path == "/" && e.Chroot != "" {
		return e.Chroot
	}
	return e.Chroot + path
}

// offServer undoes onServer.
func (e Ensemble) offServer(path string) string {
	if path == e.Chroot {
		return "/"
	}
	return strings.TrimPrefix(path, e.Chroot)
}

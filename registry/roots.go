package registry

import (
	"net/url"
	"path"
	"strings"
)

// Roots says where the two registries are. An empty root is off.
type Roots struct{ Dubbo, Curator string }

// Providers is the directory of a service's Dubbo nodes.
func (r Roots) Providers(service string) string {
	return path.Join(r.Dubbo, JavaEscape(service), "providers")
}

// Consumers is the directory in which Dubbo's consumers of a service register.
func (r Roots) Consumers(service string) string {
	return path.Join(r.Dubbo, JavaEscape(service), "consumers")
}

// Configurators is the directory of a service's override:// rules.
func (r Roots) Configurators(service string) string {
	return path.Join(r.Dubbo, JavaEscape(service), "configurators")
}

// CuratorDir is the directory of a service's Curator nodes. Curator does not
// escape the name.
func (r Roots) CuratorDir(service string) string {
	return path.Join(r.Curator, service)
}

// DubboServiceName turns a child of the Dubbo root into a service's name. It
// reports false for Dubbo's own directories, and for a name that Java's encoder
// cannot have written, since no consumer would look there.
func DubboServiceName(child string) (string, bool) {
	name, err := url.QueryUnescape(child)
	if err != nil || ReservedByDubbo(name) || JavaEscape(name) != child {
		return "", false
	}
	return name, true
}

// ReservedByDubbo reports whether Dubbo keeps something other than a service
// under that name in its root.
func ReservedByDubbo(name string) bool {
	return name == "config" || name == "mapping" || name == "metadata"
}

// javaDifferences holds the two characters on which java.net.URLEncoder and
// url.QueryEscape disagree.
var javaDifferences = strings.NewReplacer("%2A", "*", "~", "%7E")

// JavaEscape encodes text byte for byte as java.net.URLEncoder does.
func JavaEscape(text string) string {
	return javaDifferences.Replace(url.QueryEscape(text))
}

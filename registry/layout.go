package registry

import (
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/zksidecar/zksidecar/session"
)

// Layout makes every path of an environment from its two roots. An empty root is off. A path is
// empty if its root is off, or if no node can have the name.
type Layout struct{ Dubbo, Curator string }

// DefaultLayout has the roots that Dubbo and Curator use by default.
var DefaultLayout = Layout{Dubbo: "/dubbo", Curator: "/services"}

// Providers is the directory of a service's Dubbo nodes.
func (l Layout) Providers(service string) string { return l.category(service, "providers") }

// Consumers is the directory in which Dubbo's consumers of a service register.
func (l Layout) Consumers(service string) string { return l.category(service, "consumers") }

// Configurators is the directory of a service's override:// rules.
func (l Layout) Configurators(service string) string { return l.category(service, "configurators") }

// Routers is the directory of a service's route:// rules.
func (l Layout) Routers(service string) string { return l.category(service, "routers") }

func (l Layout) category(service, category string) string {
	return childOf(childOf(l.Dubbo, JavaEscape(service)), category)
}

// Configurator is the node of one override:// rule, whose name is its escaped URL.
func (l Layout) Configurator(service, name string) string {
	return path.Join(l.Configurators(service), name)
}

// CuratorDir is the directory of a service's Curator nodes. Curator does not escape the name.
func (l Layout) CuratorDir(service string) string { return childOf(l.Curator, service) }

// childOf is empty if dir is, or if no node can have the name.
func childOf(dir, name string) string {
	if dir == "" || !session.IsNodeName(name) {
		return ""
	}
	return dir + "/" + name
}

// Definition is the node in which an instance's application publishes a service's Definition.
func (l Layout) Definition(service string, in *Instance) string {
	return path.Join(l.Dubbo, "metadata", JavaEscape(service), in.Version, in.Group, "provider", in.Application)
}

// ConfigDir is the directory of Dubbo's YAML rules, where the registry is also the configuration centre.
func (l Layout) ConfigDir() string { return childOf(childOf(l.Dubbo, "config"), "dubbo") }

// ConfigDirs are the directories in which Dubbo may keep those rules. They stay under the
// default root where the configuration centre is set up by itself.
func (l Layout) ConfigDirs() []string {
	if l.Dubbo == "" {
		return nil
	}
	return slices.Compact([]string{DefaultLayout.ConfigDir(), l.ConfigDir()})
}

// ConfigRules are the nodes that may hold the overrides of an application or an interface.
func (l Layout) ConfigRules(key string) (paths []string) {
	for _, dir := range l.ConfigDirs() {
		paths = append(paths, path.Join(dir, key+".configurators"))
	}
	return paths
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

package registry

import (
	"path"
	"strings"
)

// ownApplicationSuffix has a character that no --service may have.
const ownApplicationSuffix = "@zksidecar"

// OwnApplication names the Dubbo application under which sidecars register a service. The
// service's own name would share a directory with its Curator nodes, or with its providers.
func OwnApplication(service string) string { return service + ownApplicationSuffix }

// IsOwnApplication reports whether a name comes from OwnApplication. Such an application
// only repeats provider nodes, so sidecars do not read it.
func IsOwnApplication(name string) bool { return strings.HasSuffix(name, ownApplicationSuffix) }

// Applications is where Dubbo 3.3 keeps its applications: under rootPath= if that is given,
// then under group=, and otherwise in /services. It is empty if a root that it needs is off.
func (l Layout) Applications() string {
	switch {
	case l.Dubbo == "":
		return ""
	case l.Dubbo != DefaultLayout.Dubbo && (l.Curator == DefaultLayout.Curator || l.Curator == ""):
		return l.Dubbo
	default:
		return l.Curator
	}
}

// OwnApplicationDir is the directory in which sidecars register a service by application.
func (l Layout) OwnApplicationDir(service string) string {
	return l.Application(OwnApplication(service))
}

// OwnApplicationNode is named as Dubbo names its own, so an address never has two.
func (l Layout) OwnApplicationNode(service string, addr Address) string {
	return path.Join(l.OwnApplicationDir(service), addr.String())
}

// Application is the directory with a node for each process of an application.
func (l Layout) Application(name string) string { return path.Join(l.Applications(), name) }

// Mappings is the directory with one node for each interface that is registered by
// application. Such a node lists the applications. It is empty if Applications is.
func (l Layout) Mappings() string {
	if l.Applications() == "" {
		return ""
	}
	return path.Join(l.Dubbo, "mapping")
}

// Mapping is an interface's node in Mappings.
func (l Layout) Mapping(service string) string { return childOf(l.Mappings(), service) }

// ConfigMapping is an interface's node in ConfigMappings.
func (l Layout) ConfigMapping(service string) string { return childOf(l.ConfigMappings(), service) }

// ConfigMappings is where Dubbo 2.7 keeps its mappings by default. An interface's node there has
// a child for each application. It is empty if Applications is.
func (l Layout) ConfigMappings() string {
	if l.Applications() == "" {
		return ""
	}
	return path.Join(l.Dubbo, "config", "mapping")
}

// ExportedURLs is what Dubbo 2.7.8 has in place of Revision.
func (l Layout) ExportedURLs(application, revision string) string {
	return path.Join(l.Dubbo, "exported-urls", application, revision)
}

// Revisions is the directory of an application's revisions.
func (l Layout) Revisions(application string) string {
	return path.Join(l.Dubbo, "metadata", application)
}

// Revision is the node that says what one revision of an application offers.
func (l Layout) Revision(application, revision string) string {
	return path.Join(l.Revisions(application), revision)
}

// RevisionUser is the child with which a sidecar keeps the revision of one instance.
func (l Layout) RevisionUser(application, revision string, addr Address) string {
	return path.Join(l.Revision(application, revision), addr.String())
}

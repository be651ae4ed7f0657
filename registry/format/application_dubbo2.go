package format

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/zksidecar/zksidecar/registry"
)

// Dubbo 2.7 registers by application if its registry's address has registry-type=service.
// From 2.7.9 it has Dubbo 3's Metadata. Before that, a revision is a list of provider URLs.
const (
	urlsRevisionKey = "dubbo.exported-services.revision"
	// noURLsRevision is what 2.7.8 writes while it offers nothing. Before that it is "N/A".
	noURLsRevision = "X"
)

// MappingIsDubbo2s reports whether Dubbo 2.7 may have created a mapping with that data. It
// names applications in children, and leaves the data to Curator, which puts the host's address there.
func MappingIsDubbo2s(data []byte) bool {
	first, _, _ := strings.Cut(string(data), ",")
	return first == "" || isAddress(first)
}

func isAddress(text string) bool {
	_, err := netip.ParseAddr(text)
	return err == nil
}

// dubbo2MetadataService reads the parameters of the metadata service as Dubbo 2.7 writes them,
// under the name of each protocol. It returns nil for Dubbo 3's, which are not nested.
func dubbo2MetadataService(text string) params {
	var byProtocol map[string]params
	if json.Unmarshal([]byte(text), &byProtocol) != nil || len(byProtocol) == 0 {
		return nil
	}
	protocol := registry.Dubbo
	if byProtocol[protocol] == nil {
		protocol = slices.Min(slices.Collect(maps.Keys(byProtocol)))
	}
	service := params{"protocol": protocol}
	maps.Copy(service, byProtocol[protocol])
	return service
}

// readDubbo2 corrects what was read as if Dubbo 3 had written the node.
func (n *ApplicationNode) readDubbo2(release string, registered int64) {
	n.ListsURLs = n.meta[revisionKey] == ""
	// Dubbo 3 finds no port in nested parameters, so it can only read stored Metadata.
	n.HiddenFromDubbo3 = n.ListsURLs || !n.Remote
	if !n.ListsURLs {
		return
	}
	revision, named := n.meta[urlsRevisionKey]
	if !named {
		// From 2.7.9, a registry without an id gets no revision. So this process has its own.
		revision = fmt.Sprint(n.endpoints[0].HostPort(), "-", registered)
	}
	if revision != noURLsRevision {
		n.Revision = revision
	}
	// Before 2.7.8, each URL is stored under a group and a version that only its consumers know.
	// The process answers whatever its type of storage.
	n.Remote = n.Remote && release == "2.7.8"
}

// ParseExportedURLs reads a JSON list of URLs, as MetadataOfURLs does. Errors never quote the data.
func ParseExportedURLs(data []byte) (*Metadata, error) {
	var urls []string
	if json.Unmarshal(data, &urls) != nil {
		return nil, errors.New("the node of its revision is not a list of URLs")
	}
	return MetadataOfURLs(urls)
}

// MetadataOfURLs reads the provider URLs of a revision, and skips those that are malformed. It
// drops what is true only of the process that gave them. An empty list is an error, because a
// process that is stopping may give one for a revision that others still have.
func MetadataOfURLs(urls []string) (*Metadata, error) {
	m := &Metadata{Services: map[string]ServiceInfo{}}
	cause := errors.New("the list is empty")
	for i, text := range urls {
		u, err := parseUnescapedURL(text)
		if err != nil {
			cause = err
			continue
		}
		delete(u.params, "timestamp")
		m.Services[strconv.Itoa(i)] = ServiceInfo{
			Name: cmp.Or(u.params["interface"], u.path), Group: u.params.get("group"), Version: u.params.get("version"),
			Protocol: u.scheme, Path: u.path, Params: u.params,
		}
	}
	if len(m.Services) == 0 {
		return nil, fmt.Errorf("it lists no provider's URL: %w", cause)
	}
	return m, nil
}

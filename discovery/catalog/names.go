package catalog

import (
	"maps"
	"slices"
	"strings"
	"time"
)

// CutDomain takes off a name the longest of the domains that it ends in, in any
// letter case, and reports whether there was one.
func CutDomain(full string, domains []string) (name string, found bool) {
	name = full
	for _, domain := range domains {
		dot := len(full) - len(domain) - 1
		if 0 <= dot && dot < len(name) && full[dot] == '.' && strings.EqualFold(full[dot+1:], domain) {
			name, found = full[:dot], true
		}
	}
	return name, found
}

// PlainName is a name as a person wrote it, less any domain and its final dot.
func PlainName(name string, domains []string) string {
	if plain, found := CutDomain(strings.TrimSuffix(name, "."), domains); found {
		return plain
	}
	return name
}

// Collision is a set of registry names that fold to one DNS name. They are
// never merged. The first gets the DNS name, and the others can be reached only
// where letter case and punctuation survive, as in the local API.
type Collision struct {
	DNSName string   `json:"dns_name"`
	Names   []string `json:"names"`
}

// nameIndex is an immutable index of the known services.
type nameIndex struct {
	byName     map[string]*service
	byDNSName  map[string]*service
	parents    map[string]bool // every proper suffix of a dotted DNS name
	collisions []Collision
	// unlisted holds the followed services that neither root lists, and since when.
	unlisted map[string]time.Time
	// replaced holds the unlisted services whose DNS name a listed one would get.
	replaced map[string]bool
}

// clone returns maps from which to make a changed index. x may be nil.
func (x *nameIndex) clone() (byName map[string]*service, unlisted map[string]time.Time) {
	if x == nil {
		return map[string]*service{}, map[string]time.Time{}
	}
	return maps.Clone(x.byName), maps.Clone(x.unlisted)
}

func newNameIndex(byName map[string]*service, unlisted map[string]time.Time) *nameIndex {
	index := &nameIndex{
		byName:    byName,
		unlisted:  unlisted,
		byDNSName: make(map[string]*service, len(byName)),
		parents:   map[string]bool{},
		replaced:  findReplaced(byName, unlisted),
	}
	colliding := map[string][]string{}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		svc := byName[name]
		// Every sidecar must resolve a collision the same way: a name that needs
		// no folding wins, and otherwise the first in byte order.
		winner := svc
		if holder := index.byDNSName[svc.dnsName]; holder != nil {
			loser := holder
			if name != svc.dnsName {
				winner, loser = holder, svc
			}
			colliding[svc.dnsName] = append(colliding[svc.dnsName], loser.name)
		}
		index.byDNSName[svc.dnsName] = winner
	}
	for _, dnsName := range slices.Sorted(maps.Keys(index.byDNSName)) {
		alias := aliasOf(dnsName)
		if index.byDNSName[alias] == nil {
			index.byDNSName[alias] = index.byDNSName[dnsName]
		}
		index.addParents(dnsName)
		index.addParents(alias)
	}
	for _, dnsName := range slices.Sorted(maps.Keys(colliding)) {
		names := append([]string{index.byDNSName[dnsName].name}, colliding[dnsName]...)
		index.collisions = append(index.collisions, Collision{dnsName, names})
	}
	return index
}

// aliasOf gives a second name to one with "_", which servers such as Tomcat refuse in a Host.
func aliasOf(dnsName string) string { return strings.ReplaceAll(dnsName, "_", "-") }

func findReplaced(byName map[string]*service, unlisted map[string]time.Time) map[string]bool {
	if len(unlisted) == 0 {
		return nil
	}
	listed, replaced := map[string]bool{}, map[string]bool{}
	for name, svc := range byName {
		if _, gone := unlisted[name]; !gone {
			listed[svc.dnsName], listed[aliasOf(svc.dnsName)] = true, true
		}
	}
	for name := range unlisted {
		replaced[name] = listed[byName[name].dnsName]
	}
	return replaced
}

func (x *nameIndex) addParents(dnsName string) {
	for _, rest, ok := strings.Cut(dnsName, "."); ok; _, rest, ok = strings.Cut(rest, ".") {
		x.parents[rest] = true
	}
}

// find splits a name into the longest service name at its end and the
// selectors in front of that, still joined by dots.
func (x *nameIndex) find(name string) (svc *service, selectors string) {
	for rest, ok := name, true; ok; _, rest, ok = strings.Cut(rest, ".") {
		svc = x.byName[rest]
		if svc == nil {
			svc = x.byDNSName[Fold(rest)]
		}
		if svc == nil {
			continue
		}
		if front := name[:len(name)-len(rest)]; front != "." {
			return svc, Fold(strings.TrimSuffix(front, "."))
		}
	}
	return nil, ""
}

// FindName splits a name, as a Catalog would, into one of the given services and the
// selectors in front of it. The service is empty if there is none.
func FindName(services []string, name string) (found, selectors string) {
	byName := make(map[string]*service, len(services))
	for _, known := range services {
		byName[known] = &service{name: known, dnsName: Fold(known)}
	}
	svc, selectors := newNameIndex(byName, nil).find(name)
	if svc == nil {
		return "", ""
	}
	return svc.name, selectors
}

package dubbo

import (
	"cmp"
	"slices"
	"strings"

	"github.com/zksidecar/zksidecar/balancer/internal/proxyerr"
	"github.com/zksidecar/zksidecar/discovery/catalog"
	"github.com/zksidecar/zksidecar/registry"
)

// variant is a group and a version of an interface. Each is a service of its own to a Java consumer.
type variant struct{ group, version string }

func variantOf(e *catalog.Endpoint) variant { return variant{e.Group, e.Version} }

// variants says which variant gets calls on each side of the owner's split. The last side is for all
// providers that the split does not name. The zero value allows every provider.
type variants struct {
	split  []registry.Share
	bySide []variant
}

func (v variants) side(e *catalog.Endpoint) int {
	if i := slices.IndexFunc(v.split, func(s registry.Share) bool { return catalog.Selects(s.Selector, e.Instance) }); i >= 0 {
		return i
	}
	return len(v.split)
}

func (v variants) allow(e *catalog.Endpoint) bool {
	return v.bySide == nil || v.bySide[v.side(e)] == variantOf(e)
}

// chooseVariants takes, on each side, the only variant, or else the one that a Java consumer with the
// name's selectors would get. name is the service as the client gave it.
func chooseVariants(name string, selection *catalog.Selection) (variants, error) {
	withoutRules := selection.WithoutRules()
	selection = cmp.Or(withoutRules, selection)
	all := selection.Endpoints
	first := slices.IndexFunc(all, isProvider)
	if !slices.ContainsFunc(all, func(e *catalog.Endpoint) bool { return isProvider(e) && variantOf(e) != variantOf(all[first]) }) {
		if withoutRules != nil && first >= 0 { // a lane may have another
			return variants{bySide: []variant{variantOf(all[first])}}, nil
		}
		return variants{}, nil
	}
	split := selection.Snapshot.Policy.Split
	v := variants{split: split, bySide: make([]variant, len(split)+1)}
	found := make([][]variant, len(split)+1)
	for i := range all {
		isClosed := selection.Route != nil && selection.Route.Closed(i)
		if side := v.side(all[i]); isProvider(all[i]) && !slices.Contains(found[side], variantOf(all[i])) && (!isClosed || found[side] == nil) {
			found[side] = append(found[side], variantOf(all[i]))
		}
	}
	_, selectors := catalog.FindName([]string{selection.Snapshot.Name}, name)
	for side, choices := range found {
		labels := strings.Split(selectors, ".")
		if side < len(split) {
			labels = append(labels, strings.Split(split[side].Selector, ".")...)
		}
		switch i := slices.IndexFunc(choices, func(c variant) bool { return c.isNamedBy(labels) }); {
		case len(choices) == 1:
			v.bySide[side] = choices[0]
		case i >= 0:
			v.bySide[side] = choices[i]
		case len(choices) > 1:
			return variants{}, ambiguousError(name, choices)
		}
	}
	return v, nil
}

// labels are the selectors that name the variant.
func (v variant) labels() []string {
	return append(catalog.SelectorsOf(registry.Instance{Group: v.group}), catalog.SelectorsOf(registry.Instance{Version: v.version})...)
}

// isNamedBy reports whether the variant has no group or version beyond those in the selectors.
func (v variant) isNamedBy(selectors []string) bool {
	return !slices.ContainsFunc(v.labels(), func(label string) bool { return !slices.Contains(selectors, label) })
}

func ambiguousError(name string, choices []variant) error {
	selectors := make([]string, len(choices))
	for i, choice := range choices {
		selectors[i] = strings.Join(choice.labels(), ".") + "."
	}
	slices.Sort(selectors)
	return proxyerr.New(proxyerr.MixedVersions, "the providers of %q differ in group or version; put one of %.500q before the name", name, selectors)
}

package config

import "fmt"

// applyRootsInURL takes the registry roots from a Dubbo URL in --zk. explicit holds
// the settings that are not defaults: there, a root must agree with the URL or be off.
func (c *Config) applyRootsInURL(explicit layer) error {
	for _, r := range []struct {
		param, inURL, setting string
		root                  *string
	}{
		{"group", c.Session.Ensemble.DubboRoot, "dubbo-root", &c.Layout.Dubbo},
		{"rootPath", c.Session.Ensemble.CuratorRoot, "curator-root", &c.Layout.Curator},
	} {
		if r.inURL == "" {
			continue
		}
		origin := fmt.Sprintf("%s: %s=", c.given["zk"].origin, r.param)
		root, err := parseRoot(r.inURL)
		switch other, isExplicit := explicit[r.setting]; {
		case err != nil:
			return fmt.Errorf("%s: %w", origin, err)
		case !isExplicit:
			*r.root, c.given[r.setting] = root, given{values: []string{root}, origin: origin, inURL: true}
		case *r.root != root && *r.root != "":
			return fmt.Errorf("%s says %q and %s says %q; remove one", origin, root, other.origin, *r.root)
		}
	}
	return nil
}

package balancer

import (
	"github.com/zksidecar/zksidecar/discovery/catalog"
)

// orLastResort returns listed, which may be nil, unless it has nothing for the call
// and some instances have left the registry. A tunnel has no last resort: it would outlast
// the fault, and may lead to a database that must not be used.
func (c *call) orLastResort(listed *catalog.Selection) *catalog.Selection {
	if c.need == needTCP || listed != nil && listed.SpeaksHTTP() || (c.need == needTranslator || listed.FallbackFor() != "") && c.canTranslateTo(listed) {
		return listed
	}
	if lastResorts := c.b.catalog.LastResort(c.name, c.request); lastResorts != nil {
		return lastResorts
	}
	return listed
}

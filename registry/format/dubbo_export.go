package format

import (
	"slices"
	"strings"

	"github.com/zksidecar/zksidecar/registry"
)

// dubboExport reads what a call needs from a provider's path and parameters.
func dubboExport(protocol, path, iface string, p params) (export registry.DubboExport) {
	if protocol != registry.Dubbo && protocol != registry.Triple {
		return export
	}
	if path != iface {
		export.Path = path
	}
	if methods := p["methods"]; methods != "*" { // that is a provider which takes any call
		export.Methods = methods
	}
	if token := p.get("token"); token != "" && !strings.EqualFold(token, "false") {
		export.Token, export.NeedsToken = registry.NewToken(token), true
	}
	export.NeedsTypes = slices.Contains([]string{"2.7.6", "2.7.7", "2.7.8"}, p["release"])
	return export
}

package format

import (
	"maps"
	"slices"
	"strings"

	"github.com/zksidecar/zksidecar/registry"
	"github.com/zksidecar/zksidecar/registry/routing"
)

// These bound what one node can make each caller keep and save.
const (
	maxMetaKeys   = 64
	maxMetaLength = 1024 // of a key and its value
)

// frameworkKeys are written by Dubbo or Spring for their own use. A caller would keep them for
// every instance, and no operator has set them.
var frameworkKeys = []string{
	"anyhost", "background", "deprecated", "dubbo", "dubbo.endpoints", "executor-management-mode", "file-cache", "generic",
	"instance_status", "metadata-type", "methods", "pid", "prefer.serialization", "service-name-mapping",
	urlsRevisionKey, "dubbo.subscribed-services.revision",
}

// publicMeta is a node's metadata, less the keys that the registry itself uses and whatever
// may be secret. It is nil if nothing is left. See registry.Instance.Withheld for the other result.
func (p params) publicMeta() (meta registry.Meta, withheld []string) {
	for _, key := range slices.Sorted(maps.Keys(p)) {
		switch m := (registry.Param{Key: key, Value: p[key]}); {
		case isPublic(m) && len(meta) < maxMetaKeys:
			if meta == nil {
				meta = registry.Meta{}
			}
			meta[m.Key] = m.Value
		case m.Value != "" && !routing.IsField(key) && isPublicKey(key):
			withheld = append(withheld, strings.Clone(key))
		}
	}
	if len(withheld) > maxMetaKeys {
		return meta, []string{registry.AnyKey}
	}
	return meta, withheld
}

func isPublicKey(key string) bool { return isPublic(registry.Param{Key: key, Value: "any"}) }

func isPublic(m registry.Param) bool {
	_, reserved := reservedKeys[strings.TrimPrefix(m.Key, "default.")]
	internal := reserved || slices.Contains(frameworkKeys, m.Key) || strings.HasPrefix(m.Key, "dubbo.metadata") || m == registry.Param{Key: "group", Value: nonDubboGroup}
	return !internal && m.Key != "" && m.Value != "" && len(m.Key)+len(m.Value) <= maxMetaLength && !m.MayBeSecret()
}

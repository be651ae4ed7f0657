package format

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/zksidecar/zksidecar/registry"
)

var (
	metaKeyPattern = regexp.MustCompile(`^[a-zA-Z0-9_][a-zA-Z0-9_.$-]*$`)
	releasePattern = regexp.MustCompile(`^\d{1,2}(\.\d{1,2}){2}([.-][a-zA-Z0-9.-]+)?$`)

	// cutByDubbo3 are the keys that Dubbo 3 removes from a node's name by a
	// search for "key=", which also finds the end of a longer key.
	cutByDubbo3 = []string{"pid", "timestamp"}

	// numericKeys are read as a Java int by consumers, also as "method.key". Any
	// other text throws on each call.
	numericKeys = []string{
		"actives", "callbacks", "connections", "executes", "forks", "heartbeat", "payload",
		"retries", "shareconnections", "timeout", "warmup", "weight",
	}
)

// pluginKeys name code that a consumer loads if a provider's URL says so. Each
// has the values that every Dubbo since 2.7 comes with.
var pluginKeys = map[string][]string{
	"loadbalance": {"random", "roundrobin", "leastactive", "consistenthash", "shortestresponse"},
	"proxy":       {"javassist", "jdk"},
	"client":      {"netty", "netty4"},
	"transporter": {"netty", "netty4"},
	"codec":       {"dubbo"},
	"mock":        {"false"},
	"stub":        {"false"},
	"local":       {"false"},
	"filter":      nil,
	"listener":    nil,
	"router":      nil,
}

// reservedKeys gives, for each key that --meta must not set, what to do instead.
var reservedKeys = map[string]string{
	"application":       "it is the name given to --service",
	"interface":         "use --service",
	"path":              "use --service",
	"protocol":          "use --protocol",
	"host":              "use --advertise",
	"port":              "use --advertise-port",
	"weight":            "use --weight",
	"warmup":            "use --warmup",
	"tags":              "use --tag",
	"enabled":           "use `zksidecar maint`",
	"disabled":          "use `zksidecar maint`",
	containerParam:      "leave it out",
	exclusiveParam:      "use --exclusive",
	byApplicationParam:  "leave it out, or give --meta register-mode=interface",
	"category":          "leave it out",
	"dynamic":           "leave it out",
	registry.MarksParam: "leave it out",
	"seq":               "leave it out",
	"side":              "leave it out",
	"timestamp":         "leave it out",
}

func checkMeta(s registry.Service) error {
	for i, m := range s.Meta {
		if slices.ContainsFunc(s.Meta[:i], func(earlier registry.Param) bool { return earlier.Key == m.Key }) {
			return fmt.Errorf("--meta %q is given twice: give it once", m.Key)
		}
		if err := checkParam(m); err != nil {
			return fmt.Errorf("--meta %q %w", m, err)
		}
		// To a service that is not meant for Dubbo consumers, "client" is a word like any other.
		if serviceParams(s)["group"] != nonDubboGroup && namesPlugin(m) {
			return fmt.Errorf("--meta %q would have each Dubbo consumer load Java code by that name, and fail without it: set it on the consumers", m)
		}
	}
	if serviceParams(s)["group"] == nonDubboGroup && (s.Protocol == registry.Dubbo || s.Protocol == registry.Triple) {
		return fmt.Errorf("--meta \"group=%s\" is the group for services that Dubbo cannot call: choose another", nonDubboGroup)
	}
	return nil
}

// settingOf is the key less any method or "default" in front.
func settingOf(m registry.Param) string { return m.Key[strings.LastIndexByte(m.Key, '.')+1:] }

func namesPlugin(m registry.Param) bool {
	builtIn, isPlugin := pluginKeys[settingOf(m)]
	return isPlugin && !slices.Contains(builtIn, m.Value)
}

// checkParam returns the end of a sentence that begins with the parameter.
func checkParam(m registry.Param) error {
	if !metaKeyPattern.MatchString(m.Key) {
		return errors.New("has a bad key: use letters, digits, _, -, $ and dots")
	}
	// Dubbo reads "default.key" as "key".
	key := strings.TrimPrefix(m.Key, "default.")
	if advice, reserved := reservedKeys[key]; reserved {
		return fmt.Errorf("sets what the sidecar decides itself: %s", advice)
	}
	for _, cut := range cutByDubbo3 {
		if key != cut && strings.HasSuffix(key, cut) {
			return fmt.Errorf("has a key that ends in %q, which Dubbo 3 cuts out of a URL wherever it stands: rename the key", cut)
		}
	}
	if err := checkValue(m.Value); err != nil {
		return err
	}

	_, notInt := strconv.ParseInt(m.Value, 10, 32)
	switch {
	case notInt != nil && slices.Contains(numericKeys, settingOf(m)):
		return errors.New("would make Java consumers throw on each call: give a whole number, in milliseconds if it is a time")
	case (key == "group" || key == "version") && strings.ContainsAny(m.Value, "*,:/"):
		return fmt.Errorf("is not one %s, and consumers match it exactly: leave out * , : and /", key)
	case (key == "release" || key == "dubbo") && !releasePattern.MatchString(m.Value):
		return errors.New("is not a version of Dubbo, from which consumers choose how to speak: give the provider's own, such as 3.3.6, or leave it out")
	}
	return nil
}

package format

import (
	"errors"
	"fmt"
	"net/url"
	"path"
	"regexp"
	"regexp/syntax"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/zksidecar/zksidecar/registry"
	"github.com/zksidecar/zksidecar/registry/routing"
)

const (
	conditionSuffix = ".condition-router"
	tagSuffix       = ".tag-router"
	meshSuffix      = ".MESHAPPRULE"

	// maxRoutingCost bounds the comparisons that one rule may take for one instance. A list of plain values or
	// addresses is one comparison, however long it is.
	maxRoutingCost = 500
	// stepsPerComparison is how many instructions of a regular expression count as one comparison.
	stepsPerComparison = 4
)

// routingKinds gives the kind of each rule in the configuration center, by the end of its key.
var routingKinds = map[string]string{
	conditionSuffix: "condition", tagSuffix: "tag", meshSuffix: "mesh", ".script-router": "script", ".affinity-router": "affinity",
}

// RoutingKey is the key of a routing rule in the configuration center, taken apart.
type RoutingKey struct {
	// One of Application and Service is empty.
	Application, Service string
	Variant              routing.Variant
	// IsCondition says that an application's rule is for the calls that it makes, too.
	IsCondition bool
}

// ParseRoutingKey reads "APPLICATION.tag-router", "INTERFACE:VERSION:GROUP.condition-router" and the like.
func ParseRoutingKey(key string) (parsed RoutingKey, isRule bool) {
	suffix := path.Ext(key)
	subject := strings.TrimSuffix(key, suffix)
	parsed.IsCondition = suffix == conditionSuffix
	if fields := strings.Split(subject, ":"); len(fields) >= 3 && suffix != tagSuffix {
		last := len(fields) - 1
		parsed.Service = strings.Join(fields[:last-1], ":")
		parsed.Variant = routing.Variant{Version: fields[last-1], Group: params{"group": fields[last]}.group()}
	} else {
		parsed.Application = subject
	}
	return parsed, routingKinds[suffix] != "" && parsed.Application+parsed.Service != ""
}

// ParseRoutingRule reads a node of the configuration center, or one in a service's directory of routers. Its
// error is the end of a sentence that begins with the rule's name, and quotes no secret.
func ParseRoutingRule(source routing.Source) (*routing.Rule, error) {
	rule := &routing.Rule{Source: source}
	dir, name := path.Split(source.Path)
	if path.Base(dir) == "routers" {
		return rule, readRouterURL(rule, name)
	}
	key, _ := ParseRoutingKey(name)
	rule.Application, rule.Variant = key.Application, key.Variant
	return rule, readRoutingYAML(rule, path.Ext(name), source.Text)
}

// readRouterURL reads a route:// or condition:// node as Dubbo 2.7 does. Dubbo 3 ignores them.
func readRouterURL(rule *routing.Rule, node string) error {
	u, err := parseDubboURL(node)
	if err != nil {
		return fmt.Errorf("cannot be read: %w", err)
	}
	p, kind := u.params, u.scheme
	if p["router"] != "" {
		kind = p["router"]
	}
	priority, priorityErr := strconv.ParseInt(p["priority"], 10, 32)
	rule.Priority, rule.Force = new(int(priority)), p.boolean("force", false)
	rule.Variant = routing.Variant{Group: p.group(), Version: p["version"]}
	condition, escapeErr := url.QueryUnescape(p["rule"])
	switch {
	case u.scheme == "empty" || !p.boolean("enabled", true):
		return nil
	case p["compatible_config"] != "": // Dubbo Admin's copy of a YAML rule, which only Dubbo 2.6 obeys
		return nil
	case kind == "route":
		return errors.New("lacks router=condition, so Dubbo ignores it too")
	case kind != "condition":
		return fmt.Errorf("is a %.20q rule, and only tag and condition rules are obeyed", kind)
	case p["category"] != "routers" && u.scheme != "route":
		return errors.New("lacks category=routers, so Dubbo ignores it too")
	case escapeErr != nil || priorityErr != nil && p["priority"] != "":
		return errors.New("has a bad % escape in its rule, or a priority that is not a whole number")
	default:
		return addConditions(rule, []string{condition})
	}
}

// routingDocument has the keys that decide anything. Dubbo ignores others, and so do we.
type routingDocument struct {
	Version    string    `yaml:"configVersion"`
	Enabled    string    `yaml:"enabled"`
	Force      string    `yaml:"force"`
	Conditions yaml.Node `yaml:"conditions"`
	Tags       []struct {
		Name      string   `yaml:"name"`
		Addresses []string `yaml:"addresses"`
		Match     []struct {
			Key   string      `yaml:"key"`
			Value stringMatch `yaml:"value"`
		} `yaml:"match"`
	} `yaml:"tags"`
}

var errNotRoutingYAML = errors.New("is not a Dubbo rule in YAML")

func readRoutingYAML(rule *routing.Rule, suffix, text string) error {
	var (
		tree yaml.Node
		doc  routingDocument
	)
	switch {
	case strings.TrimSpace(text) == "": // a console makes the node, and then writes it
		return nil
	case len(text) > maxRuleSize:
		return fmt.Errorf("is larger than %d KiB", maxRuleSize>>10)
	case yaml.Unmarshal([]byte(text), &tree) != nil:
		return errNotRoutingYAML
	}
	if err := checkMappings(&tree); err != nil {
		return fmt.Errorf("cannot be read: %w", err)
	}
	decodeErr := tree.Decode(&doc)
	rule.Force, rule.ForDubbo3 = yamlBoolean(doc.Force, false), strings.HasPrefix(doc.Version, "v3")
	var conditions []string
	switch {
	case suffix != meshSuffix && !yamlBoolean(doc.Enabled, true):
		return nil
	case suffix != tagSuffix && suffix != conditionSuffix:
		return fmt.Errorf("is a %q rule, and only tag and condition rules are obeyed", routingKinds[suffix])
	case decodeErr != nil:
		return errNotRoutingYAML
	case suffix == tagSuffix:
		return addTags(rule, doc)
	case strings.ToLower(doc.Version) >= "v3.1":
		return errors.New("has a configVersion after v3.0, whose conditions with weights are not obeyed")
	case doc.Conditions.Decode(&conditions) != nil || conditions == nil:
		return errors.New("has no list of conditions")
	default:
		return addConditions(rule, conditions)
	}
}

// yamlBoolean knows the words of YAML 1.1, which Java's parser follows.
func yamlBoolean(text string, absent bool) bool {
	return javaBoolean(text, absent) || strings.EqualFold(text, "yes") || strings.EqualFold(text, "on")
}

var errCostlyRule = fmt.Errorf("has more than %d conditions, tags and patterns", maxRoutingCost)

func addConditions(rule *routing.Rule, texts []string) error {
	cost := 0
	for i, text := range texts {
		condition, err := routing.ParseCondition(text, rule.ForDubbo3)
		if err != nil {
			return fmt.Errorf("cannot be read: condition %d %w", i+1, err)
		}
		cost += 1 + condition.Cost()
		if cost > maxRoutingCost {
			return errCostlyRule
		}
		if err := checkInstanceKeys(condition.InstanceKeys()...); err != nil {
			return err
		}
		if (registry.Param{Value: text}).MayBeSecret() {
			condition.Text = fmt.Sprintf("condition %d", i+1)
		}
		rule.Conditions = append(rule.Conditions, condition)
	}
	return nil
}

func addTags(rule *routing.Rule, doc routingDocument) error {
	cost := 0
	for i, given := range doc.Tags {
		tag := routing.Tag{Name: given.Name}
		for _, address := range given.Addresses {
			tag.Addresses.Add(address)
		}
		cost += 1 + tag.Addresses.Patterns()
		if len(given.Addresses) == 0 && rule.ForDubbo3 && given.Match != nil {
			tag.Match = []routing.ParamMatch{}
			for _, m := range given.Match {
				if m.Value.Regex != nil && len(*m.Value.Regex) > maxRoutingCost*stepsPerComparison {
					return errCostlyRule // before the work of compiling it
				}
				matches, steps, err := m.Value.compile()
				if err != nil {
					return fmt.Errorf("cannot be read: tag %d has a regex that is not RE2's syntax", i+1)
				}
				if err := checkInstanceKeys(m.Key); err != nil {
					return err
				}
				cost += 1 + steps/stepsPerComparison
				if cost > maxRoutingCost {
					return errCostlyRule
				}
				tag.Match = append(tag.Match, routing.ParamMatch{Key: m.Key, Matches: matches})
			}
		}
		switch {
		case cost > maxRoutingCost:
			return errCostlyRule
		case tag.Name == "":
			return fmt.Errorf("cannot be read: tag %d has no name", i+1)
		case len(given.Addresses) > 0 || tag.Match != nil: // a later tag replaces one of its name
			rule.Tags = append(slices.DeleteFunc(rule.Tags, func(t routing.Tag) bool { return t.Name == tag.Name }), tag)
		}
	}
	return nil
}

// compile gives matches as a function that need not compile a regular expression, and that expression's size.
func (m stringMatch) compile() (matches func(string) bool, steps int, err error) {
	if m.Regex == nil || m.Exact != nil || m.Prefix != nil {
		return m.matches, 0, nil
	}
	tree, err := syntax.Parse(*m.Regex, syntax.Perl)
	if err != nil {
		return nil, 0, err
	}
	program, err := syntax.Compile(tree.Simplify())
	if err != nil {
		return nil, 0, err
	}
	whole, err := regexp.Compile("^(?:" + *m.Regex + ")$")
	return func(text string) bool {
		return text == "" && m.Empty != nil || text != "" && whole.MatchString(text)
	}, len(program.Inst), err
}

// checkInstanceKeys refuses a rule that would find a parameter missing only because we do not keep it.
func checkInstanceKeys(keys ...string) error {
	for _, key := range keys {
		if !routing.IsField(key) && !isPublicKey(key) || strings.HasPrefix(key, "arguments") || strings.HasPrefix(key, "attachments") {
			return fmt.Errorf("tests %.40q of a provider, which the sidecar does not keep", key)
		}
	}
	return nil
}

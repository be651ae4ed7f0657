package doctor

import (
	"fmt"
	"strings"

	"github.com/zksidecar/zksidecar/discovery/catalog"
	"github.com/zksidecar/zksidecar/internal/api"
	"github.com/zksidecar/zksidecar/session"
)

// routingRules shows the rules that Java consumers of a service obey, and those of them that we do not.
func (e *diagnosis) routingRules(f api.Followed) {
	for _, rule := range f.RoutingRules {
		switch text := fmt.Sprintf("For %s, %s.", f.Name, rule.NotObeyed()); {
		case strings.Contains(rule.Problem, session.ErrNoAuth.Error()):
			e.add(Problem, "routing", text, aclFix)
		case rule.Problem != "":
			e.add(Problem, "routing", text, "Java consumers may choose other instances than the sidecar does. Write it as a tag or condition rule, or delete it.")
		default:
			e.add(Note, "routing", fmt.Sprintf("%s has the rule %s: %s.", f.Name, rule.Name, rule.InForce), "If that is no longer meant, delete the rule in the Dubbo console.")
		}
	}
}

// allLeftOut explains a name whose instances are all kept from this caller. first is one of them.
func (e *diagnosis) allLeftOut(name string, first api.Instance) {
	fix := "Change the rule in the Dubbo console."
	if len(first.Lanes) > 0 {
		fix = fmt.Sprintf("Name the lane in the request, or put it in front: %s.%s.", catalog.Fold(first.Lanes[0]), e.Name)
	}
	e.add(Problem, "service", fmt.Sprintf("%s has instances, but a lane or a rule leaves out each, as %s: %s.", name, first.AddrPort(), first.Why), fix)
}

package routing

import (
	"cmp"
	"slices"
	"strings"

	"github.com/zksidecar/zksidecar/registry"
)

// forceAttachment keeps a call from the instances without a lane.
const forceAttachment = "dubbo.force.tag"

// Router chooses among the instances of one state of a service. It never changes.
type Router struct {
	caller Caller
	parts  map[Variant]*part
	// ruleLanes has the lanes that rules put each instance in, and knownLanes has every lane.
	ruleLanes  map[*registry.Instance][]string
	knownLanes map[string]bool
	obeyed     []*Rule
	// onCalls has the conditions that hold for some calls and not for others.
	onCalls []*Condition
}

// part has the rules of one Variant.
type part struct {
	// chain is in Dubbo's order.
	chain []step
	// lanes has the lanes that rules define. Each replaces a dubbo.tag of its name.
	lanes map[string]*Rule
}

// step is a condition rule, or the choice by lane if rule is nil.
type step struct {
	place int
	rule  *Rule
}

// NewRouter takes all the instances of a service, and the nodes of the rules that may concern it.
func NewRouter(instances []Instance, nodes []Node, caller Caller) *Router {
	r := &Router{caller: caller, parts: map[Variant]*part{}, ruleLanes: map[*registry.Instance][]string{}, knownLanes: map[string]bool{}}
	for _, in := range instances {
		if in.DubboTag != "" {
			r.knownLanes[in.DubboTag] = true
		}
	}
	for variant, positions := range byVariant(instances) {
		instances := at(instances, positions)
		p := &part{chain: []step{{place: lanePlace}}, lanes: map[string]*Rule{}}
		for _, node := range nodes {
			if node.Rule.HasEffect() {
				r.addRule(p, node.Rule, instances)
			}
		}
		slices.SortStableFunc(p.chain, func(a, b step) int { return cmp.Compare(a.place, b.place) })
		r.parts[variant] = p
	}
	return r
}

// byVariant gives the positions of each Variant's instances.
func byVariant(instances []Instance) map[Variant][]int {
	positions := map[Variant][]int{}
	for start, end := 0, 0; start < len(instances); start = end { // most services are one run
		variant := instances[start].variant()
		run := positions[variant]
		if start == 0 {
			run = make([]int, 0, len(instances))
		}
		for end < len(instances) && instances[end].variant() == variant {
			run = append(run, end)
			end++
		}
		positions[variant] = run
	}
	return positions
}

func at(instances []Instance, positions []int) []Instance {
	if len(positions) == len(instances) {
		return instances
	}
	some := make([]Instance, len(positions))
	for i, position := range positions {
		some[i] = instances[position]
	}
	return some
}

func (r *Router) addRule(p *part, rule *Rule, instances []Instance) {
	isProviders := func(in Instance) bool { return in.application() == rule.Application }
	switch {
	case rule.Priority != nil:
		p.chain = append(p.chain, step{*rule.Priority, rule})
	case rule.Application == "":
		p.chain = append(p.chain, step{servicePlace, rule})
	case rule.Tags == nil && rule.Application == r.caller.Params["application"]:
		p.chain = append(p.chain, step{callerPlace, rule})
	case !slices.ContainsFunc(instances, isProviders), rule.Tags == nil && !rule.ForDubbo3:
		return
	case rule.Tags != nil:
		r.addTags(p, rule, instances)
	default:
		p.chain = append(p.chain, step{providersPlace, rule})
	}
	if slices.ContainsFunc(instances, func(in Instance) bool { return in.isCoveredBy(rule) }) && !r.Obeys(rule) {
		r.obeyed = append(r.obeyed, rule)
		r.onCalls = append(r.onCalls, slices.DeleteFunc(slices.Clone(rule.Conditions), func(c *Condition) bool { return c.onCall == nil })...)
	}
}

// Obeys reports whether a rule concerns this caller and any of the instances.
func (r *Router) Obeys(rule *Rule) bool { return slices.Contains(r.obeyed, rule) }

// DependsOnCalls reports whether any condition is on a call's method, arguments or attachments.
func (r *Router) DependsOnCalls() bool { return len(r.onCalls) > 0 }

// AppendKey appends what Choose depends on in a request. Clients choose their lanes, but all lanes that the
// service does not have share a few keys.
func (r *Router) AppendKey(key []byte, req Request) []byte {
	lane, staysInLane := r.laneOf(req)
	closest := closestLane(lane, func(name string) bool { return r.knownLanes[name] })
	key = append(key, flag(req.SelectsNoLane), flag(staysInLane), flag(closest != "" && closest != lane))
	for _, c := range r.onCalls {
		key = append(key, flag(c.holdsForCall(req.Call)))
	}
	return append(key, closest...)
}

func flag(set bool) byte {
	if set {
		return 1
	}
	return 0
}

func (r *Router) laneOf(req Request) (lane string, staysInLane bool) {
	lane = cmp.Or(req.Lane, r.caller.Lane)
	if req.Call == nil || lane == "" {
		return lane, false
	}
	force, _ := req.Call.Attachment(forceAttachment)
	return lane, strings.EqualFold(force, "true")
}

// Choose says for each of some of the service's instances why the request may not reach it, or nothing
// if it may. selects, unless it is nil, reports whether the request's selectors name a lane.
func (r *Router) Choose(instances []Instance, req Request, selects func(lane string) bool) (whyNot []string) {
	if req.SelectsNoLane {
		selects = nil
	}
	c := choice{Router: r, instances: instances, whyNot: make([]string, len(instances)), selects: selects}
	c.lane, c.staysInLane = r.laneOf(req)
	for variant, positions := range byVariant(instances) {
		c.part, c.left = r.parts[variant], positions
		for _, s := range c.part.chain {
			if s.rule == nil {
				c.applyLane()
				continue
			}
			for _, condition := range s.rule.Conditions {
				if condition.holdsForCall(req.Call) {
					c.applyCondition(s.rule, condition)
				}
			}
		}
	}
	return c.whyNot
}

// choice is the work of Choose.
type choice struct {
	*Router
	instances   []Instance
	whyNot      []string
	lane        string
	staysInLane bool
	selects     func(lane string) bool

	part *part
	left []int // the positions of its instances that no step has taken out
}

func (c *choice) any(test func(Instance) bool) bool {
	return slices.ContainsFunc(c.left, func(i int) bool { return test(c.instances[i]) })
}

func (c *choice) keep(test func(Instance) bool, why func(Instance) string) {
	c.left = slices.DeleteFunc(c.left, func(i int) bool {
		if !test(c.instances[i]) {
			c.whyNot[i] = why(c.instances[i])
		}
		return c.whyNot[i] != ""
	})
}

func (c *choice) applyCondition(rule *Rule, condition *Condition) {
	first := slices.IndexFunc(c.left, func(i int) bool { return c.instances[i].isCoveredBy(rule) })
	if first < 0 {
		return
	}
	caller := c.callerOf(c.instances[c.left[first]])
	if !condition.allHold(condition.onCaller, caller, nil) {
		return
	}
	isChosen := func(in Instance) bool {
		return in.isCoveredBy(rule) && len(condition.then) > 0 && condition.allHold(condition.then, in.param, caller)
	}
	// An application's rule is written for its Dubbo references. It must not cut the host off from its database.
	mayLeaveNone := rule.Application == "" || condition.namesServices() ||
		c.any(func(in Instance) bool { return in.isDubbo() || in.application() == rule.Application })
	if (condition.refuses || rule.Force) && mayLeaveNone || c.any(isChosen) {
		why := rule.Name() + " says " + Shorten(condition.Text)
		c.keep(func(in Instance) bool { return !in.isCoveredBy(rule) || isChosen(in) }, func(Instance) string { return why })
	}
}

// callerOf gives the parameters that a Java consumer of an instance would have in the sidecar's place.
func (r *Router) callerOf(in Instance) params {
	return func(key string) string {
		switch key {
		case "interface", "path":
			return in.Service
		case "group", "version":
			return in.param(key)
		case "dubbo.tag":
			return r.caller.Lane
		default:
			return r.caller.Params[key]
		}
	}
}

// Shorten makes text from a rule fit for one line of a message.
func Shorten(text string) string {
	const most = 120
	short := []rune(strings.Join(strings.Fields(text[:min(len(text), 8*most)]), " "))
	if len(short) > most {
		return string(short[:most]) + "..."
	}
	return string(short)
}

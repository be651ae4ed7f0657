package routing

import (
	"slices"
	"strings"
)

const (
	// levelSeparator divides a lane such as "gray|eu", whose requests go to a rule's tag "gray" if it has no closer one.
	levelSeparator = '|'
	// maxLevelsLength bounds the work for a lane that a client has made up.
	maxLevelsLength = 256
)

func (r *Router) addTags(p *part, rule *Rule, instances []Instance) {
	for i := range rule.Tags {
		tag := &rule.Tags[i]
		defined := tag.Addresses.given
		for _, in := range instances {
			if tag.has(in) {
				defined = true
				if !slices.Contains(r.ruleLanes[in.Instance], tag.Name) { // each ensemble may have the rule
					r.ruleLanes[in.Instance] = append(r.ruleLanes[in.Instance], tag.Name)
				}
			}
		}
		if defined {
			p.lanes[tag.Name] = rule
			r.knownLanes[tag.Name] = true
		}
	}
}

// Lanes lists the lanes of an instance: its dubbo.tag, and those that rules put it in.
func (r *Router) Lanes(in Instance) []string {
	lanes := r.ruleLanes[in.Instance]
	if in.DubboTag != "" && !slices.Contains(lanes, in.DubboTag) {
		return append([]string{in.DubboTag}, lanes...)
	}
	return lanes
}

// closestLane gives the lane, or the longest run of its first levels, that known accepts. It is empty if there is none.
func closestLane(lane string, known func(string) bool) string {
	for !known(lane) {
		end := strings.LastIndexByte(lane[:min(len(lane), maxLevelsLength)], levelSeparator)
		if end < 0 {
			return ""
		}
		lane = lane[:end]
	}
	return lane
}

// applyLane leaves the instances of the request's lane, or else those without a lane. A selector that
// names a lane takes the place of the request's.
func (c *choice) applyLane() {
	isSelected := func(in Instance) bool { return slices.ContainsFunc(c.Lanes(in), c.selects) }
	hasNone := func(in Instance) bool { return in.DubboTag == "" && c.ruleLanes[in.Instance] == nil }
	inOtherLane := func(in Instance) string {
		lane := c.Lanes(in)[0]
		if rule := c.part.lanes[lane]; rule != nil && slices.Contains(c.ruleLanes[in.Instance], lane) {
			return "only for lane " + lane + ", by " + rule.Name()
		}
		return "only for lane " + lane
	}
	if c.selects != nil && c.any(isSelected) {
		c.keep(func(in Instance) bool { return hasNone(in) || isSelected(in) }, inOtherLane)
		return
	}
	if lane := c.lane; lane != "" {
		if closest := closestLane(lane, func(name string) bool { return c.part.lanes[name] != nil }); closest != "" && !c.staysInLane {
			lane = closest
		}
		rule := c.part.lanes[lane]
		isInLane := func(in Instance) bool {
			return rule == nil && in.DubboTag == lane || slices.Contains(c.ruleLanes[in.Instance], lane)
		}
		if c.any(isInLane) || c.staysInLane || rule != nil && rule.Force {
			why := "not in lane " + lane
			if !c.knownLanes[lane] {
				why = "not in the request's lane" // the result is shared by all such lanes
			}
			c.keep(isInLane, func(Instance) string { return why })
			return
		}
	}
	c.keep(hasNone, inOtherLane)
}

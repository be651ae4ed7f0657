package registrar

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/zksidecar/zksidecar/registry"
)

// summary lists what a plan does, in a few words.
func summary(p plan) string {
	var words []string
	add := func(word string, applies bool) {
		if applies {
			words = append(words, word)
		}
	}
	add(string(p.role), p.role != "")
	add("claim", p.claims)
	for _, d := range p.dirs {
		add("keep "+d.keep, d.keep != "")
		add("create", d.create && d.takeOver == "")
		add("take over "+d.takeOver, d.takeOver != "")
		add("delete "+strings.Join(d.obsolete, " "), len(d.obsolete) > 0)
	}
	add("mark "+string(p.marks.create), p.marks.create != "")
	add("unmark "+strings.Join(p.marks.obsolete, " "), len(p.marks.obsolete) > 0)
	add("conflict", p.conflict)
	add("not alone", p.notAlone)
	return strings.Join(words, ", ")
}

func TestDecide(t *testing.T) {
	var (
		good     = foundNode{path: "good", ours: true, asWanted: true}
		old      = foundNode{path: "old", ours: true}
		theirs   = foundNode{path: "theirs"}
		primarys = foundNode{path: "primary's", exclusive: true}

		plain     = situation{}
		successor = situation{succeeds: true, succeedsHolder: true}
		exclusive = situation{exclusive: true, competes: true}
		external  = situation{external: true, competes: true, cause: registry.CauseVouching}
		drained   = situation{cause: registry.CauseDrain}

		marks = []foundMark{{path: "ours", cause: registry.CauseDrain, ours: true}, {path: "predecessor's", replaceable: true}, {path: "foreign"}}
	)
	upgraded := func(s situation) situation {
		s.succeeds, s.succeedsHolder = true, true
		return s
	}
	with := func(nodes ...foundNode) directory {
		return directory{format: registry.FormatDubbo, prefix: "wanted", nodes: nodes}
	}
	unwanted := func(d directory) directory { d.prefix = ""; return d }
	curator := func(d directory) directory { d.format = registry.FormatCurator; return d }
	cleaned := func(d directory) directory { d.cleaned = true; return d }
	beside := func(d directory) directory { d.otherAddress = true; return d }

	for name, c := range map[string]struct {
		situation situation
		dir       directory
		want      string
	}{
		"a first node":                   {plain, beside(with()), "create"},
		"a change":                       {plain, with(old), "create, delete old"},
		"a lost reply made two":          {plain, with(good, good), "keep good, delete good"},
		"a restart after a crash":        {plain, with(theirs), "create, delete theirs"},
		"the deleted node is back":       {plain, cleaned(with(good, theirs)), "keep good, conflict"},
		"an upgrade":                     {successor, with(theirs), "take over theirs"},
		"an upgrade of a Curator node":   {successor, curator(with(theirs)), "create, delete theirs"},
		"a drain":                        {drained, unwanted(with(old, theirs)), "delete old theirs, mark drain"},
		"a mark that is there":           {situation{cause: registry.CauseDrain, marks: marks}, unwanted(with()), "unmark predecessor's"},
		"the end of a drain":             {situation{marks: marks}, with(), "create, unmark ours predecessor's"},
		"a first primary":                {exclusive, with(), "claim, create"},
		"another primary":                {exclusive, beside(with()), "standby, mark standby"},
		"a listed one becomes exclusive": {exclusive, beside(with(old)), "standby, delete old, mark standby"},
		"an instance ignores the claim":  {exclusive, beside(with(good)), "claim, keep good, not alone"},
		"a primary restarts beside it":   {exclusive, beside(with(primarys)), "claim, create, delete primary's, not alone"},
		"a primary is upgraded":          {upgraded(exclusive), with(primarys), "claim, take over primary's"},
		"a live sidecar has our address": {exclusive, cleaned(with(primarys)), "standby, mark standby, conflict"},
		"the first to vouch":             {external, beside(with()), "claim, create, mark vouching"},
		"the second to vouch":            {external, with(theirs), "vouching, mark vouching"},
		"the holder is upgraded":         {upgraded(external), with(theirs), "claim, take over theirs, mark vouching"},
		"one that vouched is drained":    {upgraded(situation{external: true, cause: registry.CauseDrain}), unwanted(with(theirs)), "mark drain"},
	} {
		c.situation.dirs = []directory{c.dir}
		if got := summary(decide(c.situation)); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func drawSituation(t *rapid.T) (s situation) {
	flag := func(name string) bool { return rapid.Bool().Draw(t, name) }
	wantsNode := flag("wants a node")
	s.exclusive = wantsNode && flag("exclusive")
	s.external = flag("external")
	s.competes = s.exclusive || (wantsNode && s.external)
	s.succeeds = flag("succeeds")
	s.succeedsHolder = s.succeeds && flag("succeeds the holder")
	for _, format := range []registry.Format{registry.FormatDubbo, registry.FormatCurator} {
		d := directory{format: format, otherAddress: flag("other address"), cleaned: flag("cleaned")}
		if wantsNode && flag("wanted") {
			d.prefix = "wanted"
		}
		for i := range rapid.IntRange(0, 3).Draw(t, "nodes") {
			ours := flag("ours")
			d.nodes = append(d.nodes, foundNode{fmt.Sprint(i), ours, ours && d.prefix != "" && flag("as wanted"), flag("exclusive node")})
		}
		s.dirs = append(s.dirs, d)
	}
	return s
}

// outcome counts our nodes after a change, and the others' nodes that it removes.
func outcome(change dirChange) (ours, removed int) {
	if change.create {
		ours++
	}
	for _, node := range change.nodes {
		switch goes := node.path == change.takeOver || slices.Contains(change.obsolete, node.path); {
		case node.ours && !goes:
			ours++
		case !node.ours && goes:
			removed++
		}
	}
	return ours, removed
}

func TestPlanLeavesOneNodeWhereItIsWantedAndNoSecondPrimary(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := drawSituation(t)
		p := decide(s)
		var creates, otherAddress, wasPrimary bool
		for i, d := range s.dirs {
			ours, removed := outcome(p.dirs[i])
			if removed > 0 && (d.cleaned || (s.external && !s.succeedsHolder)) {
				t.Fatalf("a live sidecar's node goes: %s", summary(p))
			}
			if wanted := d.prefix != "" && p.role == ""; ours > 1 || (ours == 1) != wanted {
				t.Fatalf("%d of our nodes are left in %s: %s", ours, d.format, summary(p))
			}
			creates = creates || p.dirs[i].create
			otherAddress = otherAddress || d.otherAddress
			wasPrimary = wasPrimary || slices.ContainsFunc(d.nodes, func(node foundNode) bool { return node.exclusive })
		}
		if creates && (s.competes != p.claims || (s.exclusive && otherAddress && !wasPrimary)) {
			t.Fatalf("a node is created without a claim, or beside a rival: %s", summary(p))
		}
	})
}

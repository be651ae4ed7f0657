package admin

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/zksidecar/zksidecar/internal/api"
	"github.com/zksidecar/zksidecar/internal/fleet"
)

// These keep the picture of calls readable, whatever the size of the fleet.
const (
	maxColumns    = 6
	maxColumnRows = 12
	// A fleet that does not fit is shown as maxFocus services, each with focusCallers of its callers.
	maxFocus     = 5
	focusCallers = 3
	// rowHeight is that of .calls li in page.css.
	rowHeight = 32
)

// callGraph says who follows whom. A caller is named after its services, or else after its host.
type callGraph struct {
	// services has an entry for each service that was read.
	services         map[string]api.Severity
	callers, callees map[string][]string // sorted
}

func (g *callGraph) addService(name string, severity api.Severity) {
	if g.services == nil {
		*g = callGraph{map[string]api.Severity{}, map[string][]string{}, map[string][]string{}}
	}
	g.services[name] = max(g.services[name], severity)
}

// addCallers leaves out those that follow every service. A sidecar with several services is one
// caller, since nobody knows which of them calls.
func (g *callGraph) addCallers(service string, callers []fleet.Caller) {
	for _, caller := range callers {
		if !caller.FollowsAll {
			g.addCall(cmp.Or(strings.Join(caller.Services, ", "), caller.Host), service)
		}
	}
}

func (g *callGraph) addCall(from, to string) {
	if i, known := slices.BinarySearch(g.callers[to], from); !known && from != to {
		g.callers[to] = slices.Insert(g.callers[to], i, from)
		i, _ = slices.BinarySearch(g.callees[from], to)
		g.callees[from] = slices.Insert(g.callees[from], i, to)
	}
}

func (g *callGraph) worstFirst(names []string) []string {
	return slices.SortedStableFunc(slices.Values(names), func(a, b string) int { return cmp.Compare(g.services[b], g.services[a]) })
}

// overview draws the whole fleet if it fits and there is no filter. Otherwise it draws the callers of
// a few listed services: the troubled, or if there are none, the most called.
func (g *callGraph) overview(listed []string, filtered bool) callPicture {
	if whole, fits := g.whole(); fits && !filtered {
		return whole
	}
	called := slices.DeleteFunc(slices.Clone(listed), func(name string) bool { return len(g.callers[name]) == 0 })
	slices.SortStableFunc(called, func(a, b string) int { return len(g.callers[b]) - len(g.callers[a]) })
	p, focus := callPicture{graph: g}, g.worstFirst(called)
	switch troubled := slices.DeleteFunc(slices.Clone(focus), func(name string) bool { return g.services[name] == api.Good }); {
	case len(troubled) > maxFocus:
		p.Caption, focus = fmt.Sprintf("Only %d of the %d services in trouble", maxFocus, len(troubled)), troubled[:maxFocus]
	case len(troubled) > 0:
		p.Caption, focus = "Only the services in trouble", troubled
	case len(focus) > maxFocus:
		p.Caption, focus = fmt.Sprintf("Only the %d most called services", maxFocus), focus[:maxFocus]
	}
	for _, name := range focus {
		for _, caller := range p.some(0, name, g.callers[name], focusCallers) {
			p.connect(0, caller, p.node(1, name), g.services[name])
		}
	}
	return p
}

// around draws one service between its callers and what it calls.
func (g *callGraph) around(name string) callPicture {
	p, column := callPicture{graph: g}, 0
	for _, caller := range p.some(0, name, g.callers[name], maxColumnRows-1) {
		column = 1
		p.connect(0, caller, p.node(1, name), g.services[name])
	}
	for _, callee := range p.some(column+1, name, g.callees[name], maxColumnRows-1) {
		p.connect(column, p.node(column, name), callee, p.Columns[column+1].Nodes[callee].Severity)
	}
	return p
}

// whole puts each service to the right of all its callers. That is impossible if calls go in a circle.
func (g *callGraph) whole() (p callPicture, fits bool) {
	names := slices.Compact(slices.Sorted(slices.Values(slices.AppendSeq(slices.Collect(maps.Keys(g.callers)), maps.Keys(g.callees)))))
	if len(names) == 0 || len(names) > maxColumns*maxColumnRows {
		return p, false
	}
	column := map[string]int{}
	for range maxColumns {
		for _, name := range names {
			for _, caller := range g.callers[name] {
				column[name] = max(column[name], column[caller]+1)
			}
			if column[name] >= maxColumns {
				return p, false
			}
		}
	}
	// Each column takes the order of its callers, so that few lines cross. A line to a later
	// column passes through a row of its own.
	p.graph = g
	for c := 0; c == 0 || c < len(p.Columns); c++ {
		// What nobody calls stands just before the first that it calls.
		for _, name := range names {
			if len(g.callers[name]) == 0 && column[slices.MinFunc(g.callees[name], func(a, b string) int { return column[a] - column[b] })] == c+1 {
				p.node(c, name)
			}
		}
		for row, from := range p.Columns[c].Nodes {
			targets := g.callees[from.Name]
			if from.IsLine {
				targets = []string{from.Name}
			}
			for _, name := range targets {
				to := p.node(c+1, name)
				p.Columns[c+1].Nodes[to].IsLine = column[name] > c+1
				p.connect(c, row, to, g.services[name])
			}
		}
	}
	return p, p.Height() <= maxColumnRows*rowHeight
}

// callPicture has columns of callers and services. Calls go from each column to the next.
type callPicture struct {
	graph   *callGraph
	Caption string
	Columns []callColumn
}

type callColumn struct {
	Nodes []callNode
	lines []callLine
}

type callNode struct {
	Name     string
	Severity api.Severity
	// State is empty unless the node is a service in trouble.
	State string
	// Service is where its link leads, if anywhere.
	Service string
	// IsLine says that it is only the line to a node of that name. IsRest says that it counts those left out.
	IsLine, IsRest bool
}

// callLine joins a row to one of the next column.
type callLine struct {
	from, to int
	Severity api.Severity
	Path     string
}

func (p *callPicture) add(column int, node callNode) (row int) {
	for len(p.Columns) <= column {
		p.Columns = append(p.Columns, callColumn{})
	}
	nodes := &p.Columns[column].Nodes
	row = slices.IndexFunc(*nodes, func(other callNode) bool { return other.Name == node.Name && other.Service == node.Service })
	if row < 0 {
		row = len(*nodes)
		*nodes = append(*nodes, node)
	}
	return row
}

// node gives the row of a name in a column, and adds it if it is new there.
func (p *callPicture) node(column int, name string) (row int) {
	severity, isService := p.graph.services[name]
	node := callNode{Name: name, Severity: severity}
	if isService {
		node.Service = name
	}
	if severity != api.Good {
		node.State = serviceStates[severity]
	}
	return p.add(column, node)
}

// some adds the worst of a service's neighbours to a column, and one node for the rest.
func (p *callPicture) some(column int, service string, neighbours []string, limit int) (rows []int) {
	if len(neighbours) == limit+1 {
		limit++
	}
	shown := firstOf(p.graph.worstFirst(neighbours), limit)
	for _, name := range shown.Items {
		rows = append(rows, p.node(column, name))
	}
	if shown.More > 0 {
		rows = append(rows, p.add(column, callNode{Name: fmt.Sprintf("and %d more", shown.More), Service: service, IsRest: true}))
	}
	return rows
}

func (p *callPicture) connect(column, from, to int, severity api.Severity) {
	p.Columns[column].lines = append(p.Columns[column].lines, callLine{from: from, to: to, Severity: severity})
}

// Height is that of the longest column, in pixels.
func (p callPicture) Height() (pixels int) {
	for _, column := range p.Columns {
		pixels = max(pixels, len(column.Nodes)*rowHeight)
	}
	return pixels
}

// LinesAfter gives the lines that leave a column, 100 wide, with the worst on top. A column's
// rows are spread evenly over the picture's height.
func (p callPicture) LinesAfter(column int) []callLine {
	middle := func(column, row int) int { return p.Height() * (2*row + 1) / (2 * len(p.Columns[column].Nodes)) }
	lines := slices.Clone(p.Columns[column].lines)
	for i, line := range lines {
		lines[i].Path = fmt.Sprintf("M0 %dC50 %[1]d 50 %d 100 %[2]d", middle(column, line.from), middle(column+1, line.to))
	}
	slices.SortStableFunc(lines, func(a, b callLine) int { return cmp.Compare(a.Severity, b.Severity) })
	return lines
}

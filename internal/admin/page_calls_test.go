package admin

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/zksidecar/zksidecar/internal/api"
)

// drawnCalls follows each line to the node at which it ends.
func drawnCalls(p callPicture) (calls []string) {
	for c, column := range p.Columns {
		for _, line := range column.lines {
			if from := column.Nodes[line.from]; !from.IsLine {
				calls = append(calls, from.Name+">"+p.Columns[c+1].Nodes[line.to].Name)
			}
		}
		for row, node := range column.Nodes {
			goesOn := func(line callLine) bool { return line.from == row && p.Columns[c+1].Nodes[line.to].Name == node.Name }
			if node.IsLine && !slices.ContainsFunc(column.lines, goesOn) {
				calls = append(calls, "a loose end to "+node.Name)
			}
		}
	}
	slices.Sort(calls)
	return calls
}

func randomFleet(random *rand.Rand, size int, circles bool) (g callGraph, names, calls []string) {
	for i := range size {
		names = append(names, fmt.Sprint("s", i))
		g.addService(names[i], api.Good)
	}
	for range 1 + random.IntN(2*size) {
		from, to := random.IntN(size), random.IntN(1+random.IntN(size))
		if !circles {
			from, to = min(from, to), max(from, to)
		}
		g.addCall(names[from], names[to])
		if from != to {
			calls = append(calls, names[from]+">"+names[to])
		}
	}
	return g, names, slices.Compact(slices.Sorted(slices.Values(calls)))
}

func TestThePictureOfCallsIsTrueAndSmall(t *testing.T) {
	wholes := 0
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 0))
		g, names, calls := randomFleet(random, []int{3, 8, 20, 500}[seed%4], seed%3 == 0)
		if len(calls) == 0 {
			continue
		}
		_, down, _ := strings.Cut(calls[random.IntN(len(calls))], ">")
		g.addService(down, api.Bad)

		if whole, fits := g.whole(); fits {
			wholes++
			if got := drawnCalls(whole); !slices.Equal(got, calls) {
				t.Fatalf("seed %d: %v are drawn as %v", seed, calls, got)
			}
		}
		for _, p := range []callPicture{g.overview(names, false), g.around(down)} {
			marked := false
			for _, column := range p.Columns {
				marked = marked || slices.Contains(column.Nodes, callNode{Name: down, Service: down, Severity: api.Bad, State: "down"})
			}
			if !marked || len(p.Columns) > maxColumns || p.Height() > maxFocus*(focusCallers+1)*rowHeight {
				t.Fatalf("seed %d: %s is down, and the picture is %+v", seed, down, p.Columns)
			}
			for _, call := range drawnCalls(p) {
				if !slices.Contains(calls, call) && !strings.Contains(call, " more") {
					t.Fatalf("seed %d: %s is drawn, and is no call", seed, call)
				}
			}
		}
	}
	if wholes < 50 {
		t.Errorf("only %d fleets were drawn whole", wholes)
	}
}

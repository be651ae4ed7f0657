package main

import (
	"bytes"
	"fmt"
	"math"
	"net/netip"
	"slices"
	"strings"
	"text/template"

	"github.com/zksidecar/zksidecar/discovery/catalog"
	"github.com/zksidecar/zksidecar/internal/config"
	"github.com/zksidecar/zksidecar/registry"
)

// templateData is what the template of `watch --template` is filled in from.
type templateData struct {
	Instances []templateInstance
}

// templateInstance holds no line break or other control character, so a node in the
// registry cannot add a line to the file.
type templateInstance struct {
	Address  netip.Addr
	Port     uint16
	Protocol string
	Weight   int
	Tags     []string
	Zone     string
	Meta     registry.Meta

	relativeWeight float64 // from 0 to 1, which is the heaviest instance's
}

// splitWeight is the heaviest instance's Weight under a split. It is the most that HAProxy accepts.
const splitWeight = 256

// ScaledWeight is the weight on a scale where the heaviest instance has the maximum. It is at least 1.
func (in templateInstance) ScaledWeight(maximum int) (int, error) {
	if maximum < 1 || maximum > math.MaxInt32 {
		return 0, fmt.Errorf("the maximum must be from 1 to %d", math.MaxInt32)
	}
	return in.scale(maximum), nil
}

func (in templateInstance) scale(maximum int) int {
	return max(1, int(math.Round(in.relativeWeight*float64(maximum))))
}

// AddrPort joins the address and the port, with brackets for IPv6.
func (in templateInstance) AddrPort() netip.AddrPort { return netip.AddrPortFrom(in.Address, in.Port) }

// HasTag reports whether the instance has the tag.
func (in templateInstance) HasTag(tag string) bool { return slices.Contains(in.Tags, tag) }

func parseTemplate(path string) (*template.Template, error) {
	text, err := config.ReadText(path)
	if err != nil {
		return nil, err
	}
	functions := template.FuncMap{"join": strings.Join}
	// missingkey=zero makes .Meta.key empty for an instance that lacks the key.
	return template.New(path).Funcs(functions).Option("missingkey=zero").Parse(strings.ReplaceAll(string(text), "\r\n", "\n"))
}

func fillTemplate(t *template.Template, data templateData) ([]byte, error) {
	var result bytes.Buffer
	err := t.Execute(&result, data)
	return result.Bytes(), err
}

// newTemplateData lists the instances that should get traffic, with weights that follow any
// split. Each is at least 1, because nginx refuses 0.
func newTemplateData(chosen *catalog.Selection) templateData {
	var data templateData
	chosen = chosen.Reweigh(steppedWeight)
	heaviest := 1
	for i := range chosen.Endpoints {
		heaviest = max(heaviest, chosen.DrawWeight(i))
	}
	for i, e := range chosen.Endpoints {
		if !chosen.Drawable(i) {
			continue
		}
		in := templateInstance{Address: e.Addr.Addr().WithZone(""), Port: e.Port, Protocol: printable(e.Protocol), Weight: max(1, chosen.DrawWeight(i))}
		in.relativeWeight = float64(in.Weight) / float64(heaviest)
		if chosen.Route != nil {
			in.Weight = in.scale(splitWeight)
		}
		in.Zone, in.Meta = printable(e.Zone), registry.Meta{}
		for key, value := range e.Meta {
			in.Meta[printable(key)] = printable(value)
		}
		for _, tag := range e.Tags {
			in.Tags = append(in.Tags, printable(tag))
		}
		data.Instances = append(data.Instances, in)
	}
	return data
}

// steppedWeight is a quarter of the weight for the first half of a warm-up, and three
// quarters for the second. The sidecar's own twenty steps would each cost a reload.
func steppedWeight(e *catalog.Endpoint) int {
	switch {
	case !e.Warming:
		return e.Weight
	case e.Weight <= e.FullWeight/2:
		return max(1, e.FullWeight/4)
	default:
		return e.FullWeight - e.FullWeight/4
	}
}

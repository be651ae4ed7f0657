package dubbo

import (
	"slices"
	"strings"
	"testing"

	"github.com/zksidecar/zksidecar/base/hessian"
	"github.com/zksidecar/zksidecar/registry"
)

// BenchmarkCall converts the calls of "make bench-dubbo" in both directions.
func BenchmarkCall(b *testing.B) {
	b.Run("small", func(b *testing.B) { convertOrder(b, 1, "tea") })
	b.Run("5 MB", func(b *testing.B) { convertOrder(b, 37_000, strings.Repeat("tea.", 25)) })
}

func convertOrder(b *testing.B, lines int, item string) {
	order := `[{"id":4294967297,"customer":"Zhang San","total":"19.90","state":"OPEN","lines":[` +
		strings.Join(slices.Repeat([]string{`{"item":"` + item + `","count":2,"weight":0.25}`}, lines), ",") + `]}]`
	definition := &registry.Definition{
		Methods: map[string][]registry.Method{"save": {{Parameters: []string{"a.Order"}, Result: "a.Order"}}},
		Classes: map[string]registry.Class{
			"a.Order": {Fields: map[string]string{"id": "long", "customer": "java.lang.String", "total": "java.math.BigDecimal", "state": "a.State", "lines": "java.util.List<a.Line>"}},
			"a.Line":  {Fields: map[string]string{"item": "java.lang.String", "count": "short", "weight": "double"}},
			"a.State": {Constants: []string{"OPEN"}},
		},
	}
	var all schemas
	provider := &registry.Instance{Protocol: registry.Dubbo, DubboExport: registry.DubboExport{Release: "3.3.6"}}
	s := all.of(definition)
	for _, c := range s.classes {
		s.findings.of(provider).setNature(c, plainClass)
		s.findings.of(provider).addConstant(c, "OPEN")
	}
	type text = hessian.String
	line := mapOf(text("item"), text(item), text("count"), hessian.Int(2), text("weight"), hessian.Double(0.25), text("class"), text("a.Line"))
	reply := hessian.Append(nil, mapOf(text("id"), hessian.Long(4294967297), text("customer"), text("Zhang San"), text("total"), newDecimal("19.90"),
		text("state"), text("OPEN"), text("lines"), &hessian.List{Items: slices.Repeat([]hessian.Value{line}, lines)}, text("class"), text("a.Order")))
	b.ReportAllocs()
	for b.Loop() {
		request, _ := ParseRequest("save", "", "", []byte(order))
		call, err := request.to("a.Orders", provider, all.of(definition))
		if err != nil {
			b.Fatal(err)
		}
		call.wire.Size, call.wire.Limit = request.expectedSize, 8<<20
		call.frame, call.maxReply = call.wire.Frame(), len(order)
		result, _ := hessian.NewDecoder(reply).Next()
		if _, err := call.resultJSON(result); err != nil {
			b.Fatal(err)
		}
	}
}

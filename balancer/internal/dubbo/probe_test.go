package dubbo

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/zksidecar/zksidecar/balancer/internal/message"
	"github.com/zksidecar/zksidecar/base/dubbowire"
	"github.com/zksidecar/zksidecar/base/hessian"
	"github.com/zksidecar/zksidecar/registry"
)

func TestWhatProbesShowOfAClass(t *testing.T) {
	unread, full := &dubbowire.StatusError{Status: dubbowire.StatusBadRequest}, &dubbowire.StatusError{Status: dubbowire.StatusThreadsInUse}
	stopping := &dubbowire.Exception{ThrownIn: "org.apache.dubbo.rpc.protocol.dubbo.DubboProtocol.getInvoker"}
	for _, c := range []struct {
		answers []error
		want    nature
	}{
		{[]error{nil}, plainClass},
		{[]error{full, stopping, message.ErrDeclined, nil}, plainClass},
		{[]error{unread, nil}, record},
		{[]error{unread, unread}, notBuildable},
	} {
		synctest.Test(t, func(t *testing.T) {
			s, request := newSchema(testDefinition), &Request{method: "points"}
			for _, failure := range c.answers {
				call, err := request.to("a.B", new(registry.Instance), s)
				if err != nil || !call.IsProbe() || call.wire.Method != "$echo" {
					t.Fatalf("got %+v, %v", call, err)
				}
				_, _ = new(answer).respond(call, viewOf(orNil(&hessian.Object{Class: "a.Point"}, failure == nil)), failure)
			}
			found, point := s.findings.of(new(registry.Instance)), s.classes["a.Point"]
			if got := found.natureOf(point); got != c.want {
				t.Errorf("%v give %v, want %v", c.answers, got, c.want)
			}
			time.Sleep(2 * probeAgainAfter)
			if again := found.natureOf(point) == notProbed; again != (c.want == notBuildable) {
				t.Errorf("%v: probed again is %v", c.answers, again)
			}
		})
	}
}

func TestNoProbeSetsAFloatFieldOnDubbo33(t *testing.T) {
	provider := &registry.Instance{DubboExport: registry.DubboExport{Release: "3.3.6"}}
	for _, mapFailed := range []bool{false, true} {
		p := probe{question: question{class: newTestSchema().classes["a.Scale"]}, mapFailed: mapFailed}
		if got := hessian.Field(p.value(provider), "factor"); got != nil {
			t.Errorf("it sets %v", got)
		}
	}
}

// Dubbo 2.7 runs the method with null for an argument that has a constant which it lacks.
func TestAConstantIsConfirmedOnEachProvider(t *testing.T) {
	for _, other := range []*registry.Instance{{Host: "other"}, {Port: 1}, {Started: time.Unix(1, 0)}} {
		request, _ := ParseRequest("save", "", "", []byte(`[{"state":"OPEN"}]`))
		s := newTestSchema()
		s.findings.of(other).setNature(s.classes["a.B$Order"], plainClass)
		if call, err := request.to("a.B", other, s); err != nil || !call.IsProbe() || call.probe.constant != "OPEN" {
			t.Errorf("%+v: got %+v, %v", other, call, err)
		}
	}
}

func TestFindingsAreLimited(t *testing.T) {
	var all findingsByProvider
	for i := range maxProbedProviders + 1 {
		all.of(&registry.Instance{Started: time.Unix(int64(i), 0)})
	}
	if len(all.byRun) > maxProbedProviders {
		t.Errorf("%d are kept", len(all.byRun))
	}
}

// Any other provider would run the method with the probe's arguments.
func TestOnlyAProviderThatReadsGsonIsAskedForASignature(t *testing.T) {
	for _, c := range []struct {
		release, methods string
		isAsked          bool
	}{{"2.7.23", "add", true}, {"2.7.14", "add", false}, {"", "add", false}, {"3.3.6", "add", false}, {"2.7.23", "*", false}, {"2.7.23", "", false}} {
		request, _ := ParseRequest("add", "", "", []byte("[1]"))
		provider := &registry.Instance{Protocol: registry.Dubbo, DubboExport: registry.DubboExport{Release: c.release, Methods: c.methods}}
		if call, err := request.to("a.B", provider, new(schema)); err != nil || call.IsProbe() != c.isAsked {
			t.Errorf("%+v: got %+v, %v", c, call, err)
		}
	}
}

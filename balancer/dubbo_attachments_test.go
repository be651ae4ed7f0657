package balancer_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/zksidecar/zksidecar/base/dubbowire"
	"github.com/zksidecar/zksidecar/base/hessian"
	"github.com/zksidecar/zksidecar/registry"
)

const attachmentsHeader = "X-Dubbo-Attachments"

// callWith calls orders.name() with header lines.
func (r *rig) callWith(lines ...string) reply {
	return r.dial().send("POST /orders/name HTTP/1.1\nHost: localhost\nContent-Type: application/json\nContent-Length: 2\n" + strings.Join(append(lines, "\n[]"), "\n")).reply()
}

func TestABadAttachmentReachesNoProvider(t *testing.T) {
	t.Parallel()
	r, p := start(t), serveDubbo(t, returningName("p"))
	r.publish("orders", p.Endpoint)
	for mentions, texts := range map[string][]string{
		"reserved": {
			`{"token":"x"}`, `{"ToKeN":"x"}`, `{"\u0074oken":"x"}`, `{"token-bin":"eA"}`, `{"group":""}`, `{"Version":"2"}`, `{"path":"a.B"}`, `{"interface":"a.B"}`, `{"generic":"nativejava"}`,
			`{"tri-service-group":"x"}`, `{"TRI-Service-Version":"x"}`, `{"rest-service-group":"x"}`, `{"tri-header-convert":"{}"}`, `{"Content-Length":"0"}`, `{"_TO":"1"}`,
		},
		"HTTP header": {`{"token ":"x"}`, `{":path":"/a"}`, `{"to\u212aen":"x"}`, `{"":"x"}`, `{"a\r\ntoken":"x"}`},
		"lane header": {`{"Dubbo.Tag":"x"}`},
		"repeated":    {`{"a":"1","a":"2"}`, `{"id":"1","ID":"2"}`},
		"JSON object": {``, `a=b`, `null`, `{"a":1}`, `{"a":{"b":"c"}}`, `{"a":"b"`, `{"a":"b",}`, `{"a":"b"} {}`, `["a","b"]`, "{\"a\":\"\xff\"}"},
	} {
		for _, text := range texts {
			r.callWith(attachmentsHeader+": "+text).isProxyError(t, 400, "bad-request", mentions)
		}
	}
	if p.calls.Load() != 0 {
		t.Error("the provider has had a call")
	}
}

func TestAttachmentsComeBackOnlyToAClientThatSendsThem(t *testing.T) {
	t.Parallel()
	r := start(t)
	p := serveDubbo(t, func(c providerCall) providerReply {
		text := hessian.Text(hessian.Field(c.attachments, "Say"))
		if text == "much" {
			text = strings.Repeat("x", 64<<10)
		}
		back := &hessian.Map{Entries: []hessian.Entry{
			{Key: hessian.String("dubbo"), Value: hessian.String("2.0.2")},
			{Key: hessian.String("Said"), Value: hessian.String(text)},
			{Key: hessian.String("got"), Value: hessian.Field(c.attachments, "token")},
			{Key: hessian.String("n"), Value: hessian.Long(7)},
		}}
		return providerReply{dubbowire.StatusOK, []hessian.Value{hessian.Int(5), back}}
	})
	p.Token = registry.NewToken("s3cret")
	r.publish("orders", p.Endpoint)
	for sent, said := range map[string]string{`{"Say":"é\r\n😀\u007f"}`: `\u00e9\u000d\n\ud83d\ude00\u007f`, `[]`: ``} {
		got := r.callWith(attachmentsHeader + ": " + sent)
		got.is(t, 200, "null\n")
		if got, want := got.header.Get(attachmentsHeader), fmt.Sprintf(`{"Said":"%s","got":"(hidden)","n":7}`, said); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	if got := r.callWith(); got.status != http.StatusOK || got.header[attachmentsHeader] != nil {
		t.Errorf("without the header: %v", got)
	}
	calls := p.calls.Load()
	r.callWith(attachmentsHeader+`: {"Say":"much"}`).isProxyError(t, 502, "upstream-failed", "64 KiB")
	if p.calls.Load() != calls+1 {
		t.Error("the method has run again")
	}
}

func TestAnAttachmentThatTripleCannotCarryGoesToAnotherProvider(t *testing.T) {
	t.Parallel()
	r, p, triple := start(t), serveDubbo(t, returningName("p")), refusing(t)
	triple.Protocol, triple.Methods = registry.Triple, p.Methods
	r.publish("orders", drawnFirst(triple), p.Endpoint)
	r.callWith(attachmentsHeader+`: {"a":"é"}`).is(t, 200, "\"p\"\n")
	if r.traffic(triple).Requests != 0 {
		t.Error("Triple has been tried")
	}
	r.publish("orders", triple)
	r.callWith(attachmentsHeader+`: {"a":"b "}`).isProxyError(t, 400, "bad-request", `"a"`)
}

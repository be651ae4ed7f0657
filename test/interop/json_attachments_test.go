//go:build interop

package interop

import (
	"net/http"
	"strings"
	"testing"

	"github.com/zksidecar/zksidecar/test/rig"
)

const attachmentsHeader = "X-Dubbo-Attachments"

func checkAttachments(t *testing.T, c jsonCaller, protocol string) {
	t.Helper()
	const keys = `[["userId", "userid", "TX_XID", "a+b%20", "fail"]]`
	expect := func(form, sent string, status int, back string) {
		t.Helper()
		header := http.Header{"Content-Type": {"application/json"}, "X-Dubbo-Result": {form}, attachmentsHeader: {sent}}
		if status == http.StatusOK {
			c.checkWith(t, header, jsonCase{method: "attachments", arguments: keys, want: sent})
		}
		req, err := http.NewRequest(http.MethodPost, string(c)+"/attachments", strings.NewReader(keys))
		must(t, err)
		req.Header = header
		res, err := rig.Client.Do(req)
		must(t, err)
		res.Body.Close()
		if got := res.Header.Get(attachmentsHeader); res.StatusCode != status || !sameJSON(got, back) {
			t.Errorf("by %s, %s gives %d %s, want %d %s", form, sent, res.StatusCode, got, status, back)
		}
	}
	for _, form := range []string{"getters", "fields"} {
		expect(form, `{}`, 200, `{"Bytes":"AP8="}`)
		expect(form, `{"userId":"7, \"x\" %41","TX_XID":"","a+b%20":"c"}`, 200, `{"Bytes":"AP8=","ReuserId":"7, \"x\" %41","ReTX_XID":"","Rea+b%20":"c"}`)
		// A Triple provider sends no attachments with an exception.
		expect(form, `{"fail":"now"}`, 500, map[string]string{"dubbo": `{"Bytes":"AP8=","Refail":"now"}`, "tri": `{}`}[protocol])
	}
	const chinese = `{"userId":"张三 \ud83d\ude00"}`
	if protocol == "dubbo" {
		expect("", chinese, 200, `{"Bytes":"AP8=","ReuserId":"张三 \ud83d\ude00"}`)
	} else {
		c.checkWith(t, http.Header{attachmentsHeader: {chinese}}, jsonCase{"attachments", keys, "", 400, "ASCII"})
	}
}

package registry

import (
	"net/netip"
	"testing"
)

func FuzzParseMark(f *testing.F) {
	f.Add(Mark{Addr: AddressOf(netip.MustParseAddrPort("[fe80::1%eth0]:80")), Cause: CauseFailed}.Prefix()+"0000000001", `{"instance":{"weight":-1}}`)
	f.Fuzz(func(t *testing.T, name, data string) {
		mark, err := ParseMark(name)
		if err != nil {
			return
		}
		if again, err := ParseMark(mark.Prefix()); err != nil || again.Addr != mark.Addr || again.Cause != mark.Cause {
			t.Errorf("%+v became %+v, %v", mark, again, err)
		}
		if parsed, err := mark.Parse([]byte(data)); err == nil && (parsed.Instance.Weight < 0 || parsed.Instance.Port != mark.Addr.Port()) {
			t.Errorf("%+v", parsed)
		}
	})
}

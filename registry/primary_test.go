package registry

import (
	"net/netip"
	"testing"
)

func FuzzParsePrimaryRecord(f *testing.F) {
	a, b := AddressOf(netip.MustParseAddrPort("[::1]:1")), AddressOf(netip.MustParseAddrPort("10.0.0.2:1"))
	f.Add(PrimaryRecord{}.WithPrimary(a).WithPrimary(b).WithLeft(CauseDrain).Encode())
	f.Fuzz(func(t *testing.T, data []byte) {
		record, err := ParsePrimaryRecord(data)
		if err != nil || record.Primary == a || !record.Primary.IsValid() {
			return
		}
		next, err := ParsePrimaryRecord(record.WithPrimary(a).Encode())
		if err != nil || next.Primary != a || next.IsFenced(a) || !next.IsFenced(record.Primary) || next.Left != "" {
			t.Errorf("%+v became %+v, %v", record, next, err)
		}
	})
}

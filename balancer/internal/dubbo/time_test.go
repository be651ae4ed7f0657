package dubbo

import (
	"reflect"
	"testing"

	"github.com/zksidecar/zksidecar/base/hessian"
)

// timeCases give the text of a result, or "" for a refusal. test/interop compares the usual values with Java's.
var timeCases = []struct{ class, text, want string }{
	{"LocalDate", "+10000-02-29", "+10000-02-29"},
	{"LocalDate", "-0001-12-31", "-0001-12-31"},
	{"LocalDate", "2026-02-29", ""},
	{"LocalTime", "09:30", "09:30:00"},
	{"LocalTime", "09:30:00.5", "09:30:00.500"},
	{"LocalTime", "24:00:00", ""},
	{"LocalDateTime", "2026-01-31 09:30:00", ""},
	{"LocalDateTime", "2026-01-31T09:30:00Z", ""},
	{"Instant", "1970-01-01T07:59:59.000001+08:00", "1969-12-31T23:59:59.000001Z"},
	{"Instant", "2026-01-31T09:30:00", ""},
	{"OffsetDateTime", "2026-01-31T09:30:00+18:01", ""},
	{"ZonedDateTime", "2026-07-01T09:30:00+01:00[Europe/Berlin]", ""},
	{"ZonedDateTime", "2026-07-01T09:30:00Z[Europe/Nowhere]", ""},
	{"ZonedDateTime", "2026-07-01T09:30:00+08:00[GMT+08:00]", "2026-07-01T09:30:00+08:00[GMT+08:00]"},
	{"ZoneId", "Local", ""},
	{"ZoneId", "", ""},
	{"MonthDay", "--04-31", ""},
	{"Duration", "P1DT-0.25S", "PT23H59M59.75S"},
	{"Duration", "PT-9223372036854775808S", "PT-2562047788015215H-30M-8S"},
	{"Duration", "PT9223372036854775808S", ""},
	{"Duration", "PT", ""},
	{"Period", "P2147483648D", ""},
}

func TestTimes(t *testing.T) {
	for _, c := range timeCases {
		if got := handleText(viewOf(scalars["java.time."+c.class].convert(hessian.String(c.text))), handleDepth); got != c.want {
			t.Errorf("the %s %q comes back as %q, want %q", c.class, c.text, got, c.want)
		}
	}
}

func FuzzTime(f *testing.F) {
	for _, c := range timeCases {
		f.Add(c.class, c.text)
	}
	f.Fuzz(func(t *testing.T, class, text string) {
		scalar, ok := scalars["java.time."+class]
		if !ok {
			return
		}
		if first := scalar.convert(hessian.String(text)); first != nil {
			written := handleText(viewOf(first), handleDepth)
			if second := scalar.convert(hessian.String(written)); !reflect.DeepEqual(first, second) {
				t.Errorf("it is written as %q, which is another value", written)
			}
		}
	})
}

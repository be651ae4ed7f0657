package dubbo

import (
	"encoding/json"
	"errors"
	"math"
	"strings"
	"testing"

	"github.com/zksidecar/zksidecar/base/dubbowire"
	"github.com/zksidecar/zksidecar/base/hessian"
)

func mapOf(keysAndValues ...hessian.Value) *hessian.Map {
	m := new(hessian.Map)
	for i := 0; i < len(keysAndValues); i += 2 {
		m.Entries = append(m.Entries, hessian.Entry{Key: keysAndValues[i], Value: keysAndValues[i+1]})
	}
	return m
}

func TestResults(t *testing.T) {
	class := hessian.String("class")
	for want, result := range map[string]hessian.Value{
		`{"1":2.0,"null":"NaN"}`: mapOf(hessian.Long(1), hessian.Double(2), nil, hessian.Double(math.NaN())),
		`{"a":1e+21}`:            mapOf(class, hessian.String("a.B$C"), hessian.String("a"), hessian.Double(1e21)),
		`{"class":"economy"}`:    mapOf(class, hessian.String("economy")),
		`"\"\u0000\n\\"`:         hessian.String("\"\x00\n\\"),
	} {
		if got, err := toJSON(result); err != nil || string(got) != want+"\n" {
			t.Errorf("got %s, %v; want %s", got, err, want)
		}
	}
}

func TestSharedValuesCannotMakeAResultHuge(t *testing.T) {
	var doubling, quoting hessian.Value = hessian.String(strings.Repeat("x", 1<<16)), hessian.String(strings.Repeat(`"`, 1<<20))
	for range 60 {
		doubling = &hessian.List{Items: []hessian.Value{doubling, doubling}}
		quoting = mapOf(quoting, nil)
	}
	for _, result := range []hessian.Value{doubling, quoting} {
		if _, err := toJSON(result); !errors.Is(err, errResultTooLarge) {
			t.Errorf("got %v", err)
		}
	}
}

func TestNoFailureShowsAToken(t *testing.T) {
	call := &Call{dubbowire.Call{Token: "our/secret"}}
	const text = "a.E: our/secret in dubbo://h?a=1&token=other-secret&b, export=x%26token%3Dsecret2%26b, our%2Fsecret, consumer incorrect token is secret3"
	for _, failure := range []error{
		&dubbowire.Exception{Class: "a.E", Message: text},
		&dubbowire.StatusError{Status: dubbowire.StatusServiceError, Text: text},
		&dubbowire.StatusError{Status: dubbowire.StatusBadRequest, Text: text},
		&dubbowire.StatusError{Status: dubbowire.StatusThreadsInUse, Text: "No thread: " + text},
	} {
		shown, err := call.explain(failure)
		if err != nil {
			shown = []byte(err.Error())
		}
		if strings.Contains(string(shown), "secret") || strings.Count(string(shown), "(hidden)") != 5 {
			t.Errorf("got %s", shown)
		}
	}
}

func FuzzResult(f *testing.F) {
	f.Add([]byte("H\x04selfQ\x90Z"))
	f.Add([]byte("C\x14java.math.BigInteger\x92\x03mag\x06signum\x60\x79\x91\x8f"))
	f.Add([]byte("\x00\x00\x00\x00\x0d\n\bhessian4\x12\x01\xe2"))
	f.Fuzz(func(t *testing.T, data []byte) {
		if inner, err := dubbowire.UnwrapTriple(data); err == nil {
			data = inner
		}
		result, err := hessian.NewDecoder(data).Decode()
		if err != nil {
			return
		}
		if text, err := toJSON(result); err == nil && !json.Valid(text) {
			t.Errorf("%s is not JSON", text)
		}
	})
}

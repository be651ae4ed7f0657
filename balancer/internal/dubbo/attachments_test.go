package dubbo

import (
	"encoding/json"
	"maps"
	"testing"
)

func FuzzAttachments(f *testing.F) {
	for _, seed := range []string{`{}`, `{"userId":"7","a":"\u00e9"}`, `{"Token":"x"}`, `{"a":"b"}}`, `{"a":["b"]}`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var a attachments
		if text == "[]" || a.parse(text) != nil {
			return
		}
		got, want := map[string]string{}, map[string]string{}
		for _, one := range a.list {
			got[one.Key] = one.Value
		}
		if err := json.Unmarshal([]byte(text), &want); err != nil || !maps.Equal(got, want) {
			t.Errorf("got %v, want %v, %v", got, want, err)
		}
	})
}

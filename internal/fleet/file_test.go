package fleet

import (
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/zksidecar/zksidecar/discovery/members"
	"github.com/zksidecar/zksidecar/registry"
)

const soundFile = `services:
  orders:
    policy:
      split: canary:5
    overrides:
      - address: 10.0.0.1:1
        disabled: true
`

func TestAWrongFileNamesItsLine(t *testing.T) {
	more := func(line string) string { return soundFile + "        " + line + "\n" }
	other := func(text string) string { return soundFile + "  shop:\n    " + text + "\n" }
	for text, want := range map[string]string{
		"":                                     "f:1: the file is empty",
		"# nothing\n{}":                        "f:1: the file is empty",
		"services:\n":                          "f:1: the file is empty",
		"<<: {}":                               "f:1: the file is empty",
		"orders:\n  policy: {}":                `f:1: unknown key "orders"; here the file takes services`,
		"services:\n  - orders":                "f:2: the services belong here",
		soundFile + "  orders:":                `f:8: "orders" is already on line 2`,
		soundFile + "  '..':":                  `f:8: ".." cannot be the name`,
		other("polcy: {}"):                     "f:9: unknown key \"polcy\"; here the file takes policy, overrides, and the nearest is policy",
		other("policy: split=canary:5"):        "f:9: the keys of a policy belong here",
		other("policy: {splt: 'canary:5'}"):    `f:9: "splt" is not a key of a policy; the nearest is split`,
		other("policy: {split: 'a:60,b:60'}"):  "f:9: \"split=a:60,b:60\": the shares add up to 120",
		other("policy: {split: [a, b]}"):       "f:9: split takes one value",
		other("policy:\n      sticky:"):        `f:10: "sticky=": use cookie`,
		other("overrides: [{weight: 1}]"):      "f:9: this override has no address",
		other("overrides: [{address: 'a:1'}]"): "f:9: this override needs disabled: true, or a weight",
		other("overrides: {address: a}"):       `f:9: address is "a"; give one instance as HOST:PORT`,
		other("overrides: [{address: '0.0.0.0:1', weight: 1}]"):                                   "f:9: address is",
		other("overrides:\n    - {address: 'a:1', weight: 1}\n    - {address: 'A:1', weight: 2}"): "f:11: a:1 already has a weight on line 10",
		other("policy: {sticky: header:" + strings.Repeat("a", 20000) + "}"):                      "f:9: the policy would have",
		more("weight: 1.5"):                         `f:8: weight is "1.5"; give a whole number`,
		more("weight: -1"):                          `f:8: weight is "-1"`,
		more("whole-host: maybe"):                   `f:8: whole-host is "maybe"; give true or false`,
		more("at: 01/02/2026"):                      `f:8: at is "01/02/2026"; give a time`,
		more("reason: " + strings.Repeat("a", 201)): "f:8: reason is",
		more("java: [{group: 'a&b'}]"):              "f:6: the name, group or version of orders at 10.0.0.1:1 cannot be written",
		soundFile + "\t- address: a:1":              "f:8: this line is indented with a tab",
	} {
		if _, err := ParseFile("f", []byte(text)); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%.300q: got %v, want %s", text, err, want)
		}
	}
}

func TestAnExportThatIsCutOffIsRefused(t *testing.T) {
	service, _ := applied(t, newService(members.Facts{Service: "orders"}), []byte(soundFile), "ann")
	whole, err := Reader{}.encode([]Service{union([]Service{service})})
	if err != nil {
		t.Fatal(err)
	}
	for size := range len(whole) - 1 {
		if _, err := ParseFile("f", whole[:size]); err == nil {
			t.Fatalf("it took:\n%s", whole[:size])
		}
	}
}

func TestATimeMayBeWrittenAsOtherToolsDo(t *testing.T) {
	for _, at := range []string{"2026-03-02T09:14:05+0000", "2026-03-02 10:14:05 +0100", "2026-03-02 09:14:05+00:00", "2026-03-02 09:14:05.000000000 Z"} {
		file, err := ParseFile("f", []byte(soundFile+"        at: "+at))
		if err != nil || !file["orders"].overrides[0].At.Equal(time.Date(2026, 3, 2, 9, 14, 5, 0, time.UTC)) {
			t.Errorf("%s: got %v, %v", at, file, err)
		}
	}
}

// applied gives a service after a file has been applied to it.
func applied(t rapid.TB, service Service, text []byte, by string) (Service, []string) {
	file, err := ParseFile("f", text)
	if err != nil {
		t.Fatalf("%v in:\n%s", err, text)
	}
	p, err := file[service.Name].plan(service, service, ApplyOptions{Prune: true, By: Author{At: time.Now(), Who: by}})
	if err != nil {
		t.Fatal(err)
	}
	p.own = service
	return p.appliedTo(service), p.changes()
}

// Whatever commands have written, an empty ensemble gets the same nodes from the export.
func TestExportAndApplyGiveTheSameNodes(t *testing.T) {
	text := rapid.OneOf(rapid.StringN(0, 40, 200), rapid.StringOfN(rapid.RuneFrom([]rune("a \n\r\t:#-\u00a0\u2028`'")), 0, 8, -1),
		rapid.SampledFrom([]string{"null", "~", "off", "1.10", "<<", "2026-01-01"}))
	rapid.Check(t, func(t *rapid.T) {
		java := node(1, 100)
		java.Application, java.Group, java.Version = "shop", rapid.SampledFrom([]string{"", "eu"}).Draw(t, "group"), rapid.SampledFrom([]string{"", "1.10"}).Draw(t, "version")
		name := rapid.SampledFrom([]string{"orders", "com.acme.Orders$Inner", "null", "1.10", "订单"}).Draw(t, "name")
		service := newService(members.Facts{Service: name, Nodes: []registry.Instance{java, node(2, 100)}})
		for range rapid.IntRange(0, 5).Draw(t, "commands") {
			change := Change{Action: rapid.SampledFrom([]Action{Disable, SetWeight}).Draw(t, "action"), Weight: rapid.IntRange(0, 2).Draw(t, "weight")}
			change.Note = registry.NewNote(text.Filter(func(by string) bool { return by != "" }).Draw(t, "by"), text.Draw(t, "reason"), time.Unix(1e9, 0))
			change.Note.WholeHost = rapid.Bool().Draw(t, "host")
			p, err := change.plan(service, service, service.Instances[rapid.IntRange(0, 1).Draw(t, "first"):])
			if err != nil {
				t.Fatal(err)
			}
			service = p.appliedTo(service)
		}
		file, err := Reader{}.encode([]Service{union([]Service{service})})
		if err != nil {
			t.Fatal(err)
		}
		restored, _ := applied(t, newService(members.Facts{Service: name}), file, "bob")
		if !slices.Equal(slices.Sorted(maps.Keys(restored.facts.Rules)), slices.Sorted(maps.Keys(service.facts.Rules))) {
			t.Fatalf("%v became %v through:\n%s", service.Overrides, restored.Overrides, file)
		}
		if _, changes := applied(t, service, file, "bob"); len(changes) > 0 {
			t.Fatalf("its own export changes %q", changes)
		}
	})
}

func FuzzFile(f *testing.F) {
	f.Add(soundFile)
	f.Add(soundFile + "        weight: 5\n        java: [{}]\n      - {address: '10.0.0.1:1', disabled: yes, reason: again, java: {version: 2}}")
	f.Fuzz(func(t *testing.T, text string) {
		file, err := ParseFile("f", []byte(text))
		if err != nil {
			return
		}
		for name := range file {
			once, _ := applied(t, newService(members.Facts{Service: name}), []byte(text), "ann")
			if _, changes := applied(t, once, []byte(text), "bob"); len(changes) > 0 {
				t.Errorf("a second run changes %q", changes)
			}
		}
	})
}

package catalog

import (
	"errors"
	"strings"
	"testing"

	"github.com/zksidecar/zksidecar/registry"
)

func TestFoldUsesIDNA(t *testing.T) {
	for name, want := range map[string]string{
		"Bücher": "xn--bcher-kva", "bu\u0308cher": "xn--bcher-kva", "com.Acme.中国": "com.acme.xn--fiqs8s", "ｏｒｄｅｒｓ": "orders",
		"a$ü_b": "xn--a-_b-1ra", "xn--not$punycode.ü": "xn--not-punycode.xn--tda", "a\xffb": "a-b", "\u00ad": "-",
		strings.Repeat("a", 60) + "ü": strings.Repeat("a", 60) + "-", // its IDNA form would not fit a label
	} {
		if got := Fold(name); got != want || Fold(got) != got {
			t.Errorf("%q gives %q and then %q, want %q", name, got, Fold(got), want)
		}
	}
}

func TestNamesInAnyScript(t *testing.T) {
	c := New()
	type in = registry.Instance
	c.Publish("订单", Listing{Endpoints: []*Endpoint{endpoint(1, in{Tags: []string{"金丝雀"}}), endpoint(2, in{}), endpoint(3, in{DubboTag: "灰"})}})
	c.Publish("账单", Listing{Endpoints: []*Endpoint{endpoint(4, in{})}})
	c.Publish("café_api", Listing{Endpoints: []*Endpoint{endpoint(5, in{})}})
	c.Publish("thé", Listing{Endpoints: []*Endpoint{endpoint(6, in{})}})
	c.Publish("th-", Listing{Endpoints: []*Endpoint{endpoint(7, in{})}})
	for name, want := range map[string]string{
		"订单": "1 2", Fold("订单"): "1 2", Fold("账单"): "4", "金丝雀.订单": "1", Fold("金丝雀.订单"): "1", Fold("灰.订单"): "3",
		"CAFÉ_API": "5", Fold("café-api"): "5", Fold("thé"): "6",
		"th-": "7",
	} {
		if got, err := c.Peek(name); err != nil || numbers(got) != want {
			t.Errorf("%s: got %v, %v; want %q", name, got, err, want)
		}
	}
	for name, want := range map[string]error{"库存": ErrUnknown, "测试版.订单": ErrNoMatch, "caf-_api": ErrUnknown, "---.订单": ErrNoMatch} {
		if _, err := c.Peek(name); !errors.Is(err, want) {
			t.Errorf("%s: got %v, want %v", name, err, want)
		}
	}
	if got := c.Collisions(); len(got) > 0 {
		t.Errorf("collisions: %v", got)
	}
}

func TestStoredSplitMaySpellATagWithDashes(t *testing.T) {
	in := registry.Instance{Tags: []string{"Bücher"}, Zone: "dc.ü"}
	for selector, want := range map[string]bool{"xn--bcher-kva": true, "b-cher": true, "b-cher.dc--": true, "b--cher": false} {
		if got := Selects(selector, in); got != want {
			t.Errorf("%s: got %v, want %v", selector, got, want)
		}
	}
}

package main

import (
	"strings"
	"testing"

	"github.com/zksidecar/zksidecar/internal/api"
)

func TestUpgradeSaysWhenTheWrongBinaryWasReplaced(t *testing.T) {
	var out strings.Builder
	printUpgrade(&out, api.Upgraded{OldVersion: "1.1.0", Version: "1.1.0", Binary: "/usr/bin/zksidecar"}, "1.2.0")
	if text := out.String(); !strings.HasPrefix(text, "The version has not changed: the sidecar runs /usr/bin/zksidecar, which is 1.1.0.") ||
		!strings.HasSuffix(text, "which is 1.2.0. For the sidecar to run that version, replace /usr/bin/zksidecar.\n") {
		t.Errorf("it prints %s", text)
	}
}

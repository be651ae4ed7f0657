//go:build operate

// Package operate tests what an operator looks at: the status page in a browser,
// the metrics and their alerts, and doctor.
package operate

import (
	"testing"

	"github.com/zksidecar/zksidecar/test/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

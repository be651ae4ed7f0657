//go:build clients

// Package clients tests the built sidecar with the programs that people really
// put in front of it. It needs Linux.
package clients

import (
	"testing"

	"github.com/zksidecar/zksidecar/test/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

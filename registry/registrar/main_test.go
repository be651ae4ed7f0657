package registrar

import (
	"testing"

	"github.com/zksidecar/zksidecar/test/zktest"
)

func TestMain(m *testing.M) { zktest.Main(m) }

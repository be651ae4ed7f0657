package registry

import (
	"flag"
	"testing"

	"github.com/zksidecar/zksidecar/internal/zktest"
)

func TestMain(m *testing.M) {
	// The command line may choose another seed.
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	zktest.Main(m)
}

//go:build fleet

package fleet

import (
	"io"
	"net/http"
	"sync"
	"testing"

	"github.com/zksidecar/zksidecar/test/guide"
	"github.com/zksidecar/zksidecar/test/rig"
	"github.com/zksidecar/zksidecar/test/zktest"
)

func TestGuideTwoDataCentres(t *testing.T) {
	rig.OnOwnHost(t, func(t *testing.T) {
		const url = "http://127.0.0.1:8054/orders/"
		reader := guide.NewFleetReader(t)
		reader.AddDataCentre("web2")
		reader.Home("caller") // so that its sidecar outlasts the traffic
		var starting sync.WaitGroup
		var traffic *rig.Traffic
		starting.Go(func() {
			zktest.Eventually(t, "the guide has started the caller", func() bool {
				res, err := rig.Client.Get(url)
				if err != nil {
					return false
				}
				defer res.Body.Close()
				_, err = io.Copy(io.Discard, res.Body)
				return err == nil && res.StatusCode == http.StatusOK
			})
			traffic = rig.StartTraffic(t, url)
		})
		reader.Follow("docs/guides/two-data-centres.md")
		starting.Wait()
		if traffic != nil {
			traffic.Expect("orders at 10.0.0.13:8080\n")
		}
	})
}

package sidecar

import (
	"testing"
	"time"

	"github.com/zksidecar/zksidecar/internal/api"
)

func TestAContainerWhoseChecksNeverDecideDelaysReadinessOnlyForAWhile(t *testing.T) {
	starting := api.HostService{Container: "a", Phase: api.Starting}
	if !delaysReadiness(starting, time.Second) || delaysReadiness(starting, time.Minute) {
		t.Error("the wait for its first checks is missing, or has no end")
	}
	if !delaysReadiness(api.HostService{Container: "a", Phase: api.Unconfirmed}, time.Minute) {
		t.Error("ready although ZooKeeper has not taken a healthy container")
	}
}

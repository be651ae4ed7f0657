package registry

import (
	"encoding/json"
	"errors"
	"time"
)

// TLSUse says how a service's instances have used TLS. It is empty if that is not known.
type TLSUse string

// The uses.
const (
	// TLSAll: at some time all had TLS, so one without it gets no traffic.
	TLSAll TLSUse = "all"
	// TLSMixed: instances without TLS belong to the service.
	TLSMixed TLSUse = "mixed"
)

// TLSHistory is what the present instances of a service cannot show. Sidecars keep it in memory,
// on disk and at Layout.TLSHistory, so that each copy can be lost.
type TLSHistory struct {
	Use TLSUse `json:"use"`
	// Since decides between two copies. It is zero for a TLSMixed that no policy has asked for, so
	// a sidecar that has only ever seen plain instances overrules nobody.
	Since time.Time `json:"since,omitzero"`
}

// ParseTLSHistory reads the data of the node at Layout.TLSHistory.
func ParseTLSHistory(data []byte) (TLSHistory, error) {
	var h TLSHistory
	if json.Unmarshal(data, &h) != nil || h.Use != TLSAll && h.Use != TLSMixed {
		return TLSHistory{}, errors.New("it is not the JSON of a TLS history")
	}
	return h, nil
}

// Later gives the copy that counts.
func (h TLSHistory) Later(other TLSHistory) TLSHistory {
	if h.Use == "" || other.Use != "" && !other.Since.Before(h.Since) {
		return other
	}
	return h
}

// Changed gives the history with another use. It counts as later than h even if h came from a
// clock that is ahead.
func (h TLSHistory) Changed(use TLSUse, now time.Time) TLSHistory {
	switch {
	case use == h.Use:
		return h
	case use == TLSMixed && h.Use == "":
		return TLSHistory{Use: use}
	case !now.After(h.Since):
		now = h.Since.Add(time.Millisecond)
	}
	return TLSHistory{use, now.UTC()}
}

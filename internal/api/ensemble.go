package api

import (
	"fmt"

	"github.com/zksidecar/zksidecar/session"
)

// Ensemble is one of several that a sidecar uses.
type Ensemble struct {
	Name    string  `json:"name"`
	Session Session `json:"session"`
	// RegistryProblem says why its list of services cannot be read.
	RegistryProblem string `json:"registry_problem,omitempty"`
}

// NewSession describes a client of the ensemble with that connect string.
func NewSession(ensemble string, now session.Status) Session {
	status := Session{
		Ensemble: ensemble, State: now.State, Since: now.Since, Server: now.Server,
		TimeoutMillis: now.Timeout.Milliseconds(), Sessions: now.Sessions, Connections: now.Connections, Mixed: now.Mixed, Watches: now.Watches,
	}
	if now.ID != 0 {
		status.ID = fmt.Sprintf("%#x", uint64(now.ID))
	}
	if now.Problem != nil {
		status.Problem = now.Problem.Error()
	}
	return status
}

// FurtherEnsembles lists those beside the home.
func (s Status) FurtherEnsembles() []Ensemble { return s.Ensembles[min(1, len(s.Ensembles)):] }

// Notices says what is wrong with a further ensemble.
func (e Ensemble) Notices() (list []Notice) {
	if e.Session.State != session.Connected {
		list = append(list, Notice{Severity: Warn, Text: fmt.Sprintf("The instances of ensemble %s are the last known: %s.", e.Name, e.Session.Outage())})
	}
	if e.Session.Mixed != "" {
		list = append(list, Notice{Severity: Bad, Text: fmt.Sprintf("The servers of %s belong to different ensembles: %s.", e.Name, e.Session.Mixed)})
	}
	if e.RegistryProblem != "" {
		list = append(list, Notice{Severity: Warn, Text: fmt.Sprintf("Ensemble %s cannot be read in full: %s.", e.Name, e.RegistryProblem)})
	}
	return list
}

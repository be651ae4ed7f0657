package doctor

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/zksidecar/zksidecar/internal/api"
	"github.com/zksidecar/zksidecar/internal/fleet"
	"github.com/zksidecar/zksidecar/session"
)

// furtherEnsembles examines those beside the home. Without a sidecar it connects to them, and
// returns those that are to be read.
func (e *diagnosis) furtherEnsembles(ctx context.Context, start func(session.Options) *session.Client) (sources []fleet.Source) {
	if e.status != nil {
		for _, theirs := range e.status.FurtherEnsembles() {
			e.furtherEnsemble(theirs)
		}
		return nil
	}
	for _, own := range e.Further {
		sources = append(sources, fleet.Source{Name: own.Name, Client: start(own.Session), Layout: own.Layout})
	}
	waiting, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	for i, source := range sources {
		s, err := source.Client.Session(waiting)
		found := api.Ensemble{Name: source.Name, Session: api.NewSession(e.Further[i].Session.Ensemble.String(), source.Client.Status())}
		if err == nil {
			found.Session.Mixed = s.FindMixedServers(ctx)
		}
		e.furtherEnsemble(found)
		if e.Further[i].Unread {
			sources[i].Client = nil
		}
	}
	return slices.DeleteFunc(sources, func(source fleet.Source) bool { return source.Client == nil })
}

func (e *diagnosis) furtherEnsemble(found api.Ensemble) {
	name := fmt.Sprintf("ensemble %s at %s", found.Name, found.Session.Ensemble)
	if found.Session.State != session.Connected {
		cause := cmp.Or(found.Session.Problem, errNoAnswer.Error())
		e.add(Problem, "zookeeper", fmt.Sprintf("There is no session with %s: %s.", name, cause),
			fixFor(cause)+" This ensemble has its own settings, in --ensemble or in its entry of the file.")
		return
	}
	e.ok("zookeeper", "There is a session with %s.", name)
	if found.Session.Mixed != "" {
		e.add(Problem, "zookeeper", fmt.Sprintf("The servers of %s belong to different ensembles: %s.", name, found.Session.Mixed), mixedFix)
	}
	if found.RegistryProblem != "" {
		e.add(Problem, "zookeeper", fmt.Sprintf("The list of services in %s cannot be read: %s.", name, found.RegistryProblem),
			aclFix+" An ensemble inherits no credentials, so put them in its entry of the file.")
	}
}

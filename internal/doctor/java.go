package doctor

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/zksidecar/zksidecar/internal/api"
	"github.com/zksidecar/zksidecar/registry/application"
	"github.com/zksidecar/zksidecar/registry/format"
	"github.com/zksidecar/zksidecar/session"
)

const (
	// javaMaxReply is the default jute.maxbuffer. A Java client drops its connection
	// on a longer reply, and asks again for ever.
	javaMaxReply = 1<<20 - 1
	// nearlyFull leaves room for a rolling deploy, during which a service grows.
	nearlyFull = javaMaxReply * 3 / 4
	// A listing's reply has a header, a count and a Stat, and each name a length.
	listingOverhead, nameOverhead = 16 + 4 + 68, 4
)

// javaConsumers examines the services at hand, or without a sidecar all, for what
// only Java's clients fail on.
func (e *diagnosis) javaConsumers(ctx context.Context, zk *zkConn, asked *api.Service) {
	var names []string
	if e.status != nil {
		for _, service := range e.status.Services {
			names = append(names, service.Name)
		}
	}
	switch {
	case asked != nil:
		names = append(names, asked.Name)
	case e.Name != "":
	case e.status == nil:
		names = zk.names(ctx)
	default:
		for _, followed := range e.status.Followed {
			names = append(names, followed.Name)
		}
	}
	slices.Sort(names)
	before := len(e.findings)
	for _, name := range slices.Compact(names) {
		if err := e.forJava(ctx, zk.session, name); err != nil {
			e.add(Note, "zookeeper", fmt.Sprintf("%s was not examined for Java consumers: %v.", name, err), "Give the doctor the sidecar's --config, or its --zk and --zk-auth-file.")
		}
	}
	if len(names) > 0 && len(e.findings) == before {
		e.ok("directory", "No directory is near Java's 1 MiB limit, and Dubbo 3 would pass over no sidecar's node.")
	}
}

func (e *diagnosis) forJava(ctx context.Context, s *session.Session, name string) error {
	if dir := e.Layout.CuratorDir(name); dir != "" {
		// A root that is closed to everyone here has been reported, or is not in use.
		if _, err := e.directory(ctx, s, dir); err != nil && !errors.Is(err, session.ErrNoAuth) {
			return err
		}
	}
	if e.Layout.Dubbo == "" {
		return nil
	}
	providers, err := e.directory(ctx, s, e.Layout.Providers(name))
	if err != nil || e.Layout.Applications() == "" ||
		!slices.ContainsFunc(format.ParseCalledProviders(providers), func(p format.Provider) bool { return p.Sequenced }) {
		return err
	}
	return e.forDubbo3(ctx, s, name)
}

// forDubbo3 looks for the providers that default Dubbo 3 consumers pass over.
func (e *diagnosis) forDubbo3(ctx context.Context, s *session.Session, name string) error {
	survey := application.NewSurvey(e.Layout, name)
	if err := survey.Update(ctx, s, nil); err != nil {
		return err
	}
	var sidecars, java, applications []string
	for _, p := range application.LeftOut(survey.Providers, survey.Found) {
		beside := application.Beside(p.Instance, survey.Found)
		applications = append(applications, beside...)
		if len(beside) > 0 && p.Sequenced {
			sidecars = append(sidecars, p.HostPort())
		} else if len(beside) > 0 {
			java = append(java, p.HostPort())
		}
	}
	slices.Sort(applications)
	passedOver := func(addresses []string) string {
		slices.Sort(addresses)
		return fmt.Sprintf("Dubbo 3 consumers of %s will not call %s, because %s also offers it and is registered by application.",
			name, some(addresses), some(slices.Compact(slices.Clone(applications))))
	}
	if len(sidecars) > 0 {
		e.add(Problem, "dubbo3", passedOver(sidecars),
			"Their sidecars do not register by application. Upgrade them, take out --meta register-mode=interface, or correct the ACL that their log names.")
	}
	if len(java) > 0 {
		e.add(Note, "dubbo3", passedOver(java),
			"These Java providers register by interface only. Set dubbo.application.register-mode=interface on the others, or migration.step=FORCE_INTERFACE on the consumers' references.")
	}
	return survey.Found.Problem
}

// directory lists a directory, and reports it if Java soon could not.
func (e *diagnosis) directory(ctx context.Context, s *session.Session, dir string) ([]string, error) {
	listing, err := s.Children(ctx, dir)
	if errors.Is(err, session.ErrNoNode) {
		return nil, nil
	}
	size := listingOverhead
	for _, child := range listing.Children {
		size += nameOverhead + len(child)
	}
	if size >= nearlyFull {
		e.add(Problem, "directory",
			fmt.Sprintf("The %d names in %s take %d%% of the 1 MiB that a Java client can list by default. Past that it sees no provider, and keeps losing its connection.",
				len(listing.Children), dir, 100*size/javaMaxReply),
			"Raise -Djute.maxbuffer on the Java consumers, or shorten the names: fewer --meta and --tag, and dubbo.registry.simplified=true on Java providers.")
	}
	return listing.Children, err
}

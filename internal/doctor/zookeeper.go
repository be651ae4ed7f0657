package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"

	"github.com/zksidecar/zksidecar/discovery/catalog"
	"github.com/zksidecar/zksidecar/internal/fleet"
	"github.com/zksidecar/zksidecar/session"
)

const aclFix = "Give the sidecar credentials that the node's ACL admits, with --zk-auth-file or --zk-sasl. `zksidecar node acl PATH` shows the ACL."

var errNoAnswer = errors.New("no server has answered")

const mixedFix = "List the servers of only one, because each session picks a server by chance. If they are meant to be one ensemble, correct the server lines in their zoo.cfg."

// zkConn is the doctor's own connection to the home ensemble, and its view of the registry.
type zkConn struct {
	client  *session.Client
	session *session.Session
	catalog *fleet.View
}

// zooKeeper returns nil if the home cannot be read.
func (e *diagnosis) zooKeeper(ctx context.Context) (zk *zkConn, disconnect func()) {
	life, end := context.WithCancel(ctx)
	var running sync.WaitGroup
	start := func(opts session.Options) *session.Client {
		opts.Timeout = min(opts.Timeout, answerTimeout) // so that each server is tried in time
		client := session.New(opts, slog.New(slog.DiscardHandler))
		running.Go(func() { client.Run(life) })
		return client
	}
	zk = e.home(ctx, start)
	further := e.furtherEnsembles(ctx, start)
	if zk != nil {
		home := fleet.Source{Client: zk.client, Layout: e.Layout}
		if len(further) > 0 {
			home.Name = e.HomeName
		}
		zk.catalog = fleet.NewView(append([]fleet.Source{home}, further...), 0)
		running.Go(func() { zk.catalog.Run(life) })
	}
	return zk, func() {
		end()
		running.Wait()
	}
}

func (e *diagnosis) home(ctx context.Context, start func(session.Options) *session.Client) *zkConn {
	if e.status != nil && !e.sidecarsSession() {
		return nil
	}
	zk, err := e.connect(ctx, start(e.Session))
	ensemble := e.Session.Ensemble
	switch {
	case err != nil && e.status != nil:
		e.add(Note, "zookeeper", "The doctor cannot connect as the sidecar does, so the tests for Java consumers are left out.",
			"Give it the sidecar's --config, or its --zk together with the other --zk-* flags.")
		e.mixedServers(ctx, nil)
		return nil
	case err != nil:
		e.unreachable(ensemble.String(), err.Error())
		return nil
	case e.status == nil:
		e.ok("zookeeper", "ZooKeeper at %s gives a session.", ensemble)
	}
	e.mixedServers(ctx, zk.session)
	if down := closed(ctx, ensemble.Servers...); len(down) > 0 {
		e.add(Note, "zookeeper", fmt.Sprintf("Of ZooKeeper's %d servers, %s cannot be reached.", len(ensemble.Servers), some(down)),
			"Bring it back before another fails, or correct --zk.")
	}
	if _, err := zk.session.Stat(ctx, "/"); errors.Is(err, session.ErrNoNode) {
		e.add(Note, "zookeeper", fmt.Sprintf("The chroot %s does not exist, so nothing has ever registered there.", ensemble.Chroot),
			"Check the end of --zk against that of the other sidecars and Java programs.")
	}
	return zk
}

// mixedServers uses the doctor's own session, which may be nil, unless the sidecar already knows.
func (e *diagnosis) mixedServers(ctx context.Context, own *session.Session) {
	var mixed string
	if e.status != nil {
		mixed = e.status.Session.Mixed
	}
	if mixed == "" && own != nil {
		mixed = own.FindMixedServers(ctx)
	}
	if mixed != "" {
		e.add(Problem, "zookeeper", "--zk names servers of different ensembles: "+mixed+".", mixedFix)
	}
}

// sidecarsSession reports whether the sidecar is connected, and takes on its ensemble.
func (e *diagnosis) sidecarsSession() bool {
	theirs := e.status.Session
	if theirs.State != session.Connected {
		e.unreachable(theirs.Ensemble, theirs.Problem)
		return false
	}
	e.ok("zookeeper", "The sidecar has a session with ZooKeeper at %s.", theirs.Ensemble)
	if ensemble, err := session.ParseEnsemble(theirs.Ensemble); err == nil && theirs.Ensemble != e.Session.Ensemble.String() {
		// Credentials go only to the servers that they were given for.
		e.Session.Ensemble, e.Session.Auth, e.Session.SASL = ensemble, "", nil
	}
	return true
}

func (e *diagnosis) connect(ctx context.Context, client *session.Client) (*zkConn, error) {
	waiting, cancel := context.WithTimeout(ctx, min(e.Session.Timeout, answerTimeout))
	defer cancel()
	s, err := client.Session(waiting)
	if err != nil {
		return nil, cmp.Or(client.Status().Problem, errNoAnswer)
	}
	return &zkConn{client: client, session: s}, nil
}

func (e *diagnosis) unreachable(ensemble, cause string) {
	e.add(Problem, "zookeeper", fmt.Sprintf("There is no session with ZooKeeper at %s: %s.", ensemble, cmp.Or(cause, errNoAnswer.Error())), fixFor(cause))
}

// fixFor goes by the cause's words, which is all that a sidecar passes on.
func fixFor(cause string) string {
	for _, known := range []struct{ words, fix string }{
		{"no KDC of", "Start the KDC, or correct its kdc lines in krb5.conf. The sidecar reaches it by TCP, usually on port 88."},
		{"the SASL login", "Compare --zk-sasl and its credentials with the Server section of ZooKeeper's JAAS file. For Kerberos, try kinit and kvno with the same files."},
		{"authenticated sessions only", "Give --zk-sasl if the server has sessionRequireClientSASLAuth, or what its enforce.auth.schemes names."},
		{"refused the connection", "Start ZooKeeper, or correct --zk. The client port is usually 2181."},
		{"closed the connection", "Send `srvr` to that port: a server without a quorum says so. Otherwise ZooKeeper's log gives the reason."},
		{"not ZooKeeper's", "Give the client port in --zk, usually 2181, not that of the admin server or the quorum."},
		{"lookup ", "Correct the name in --zk. A sidecar resolves it by the hosts file, then through --dns-forward."},
		{"tls: ", "Give --zk-tls-ca the authority that signed the server's certificate, and in --zk a name that it holds."},
		{"starting the session", "Check the user and password in --zk-auth-file."},
	} {
		if strings.Contains(cause, known.words) {
			return known.fix
		}
	}
	return "Check that --zk names ZooKeeper's client port, usually 2181, and that no firewall blocks it."
}

// lookup is Catalog.AwaitResolve with a longer timeout than a query has.
func (zk *zkConn) lookup(ctx context.Context, name string) (*catalog.Selection, error) {
	waiting, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	if err := zk.catalog.AwaitAll(waiting, name); err != nil {
		return nil, err
	}
	chosen, err := zk.catalog.AwaitResolve(ctx, name, catalog.Request{})
	for range answerTimeout / catalog.FirstLookupWait {
		if errors.Is(err, catalog.ErrUnavailable) {
			chosen, err = zk.catalog.AwaitResolve(ctx, name, catalog.Request{})
		}
	}
	return chosen, err
}

func (zk *zkConn) names(ctx context.Context) []string {
	_, _ = zk.lookup(ctx, "") // no service has this name; asking waits for the list
	names, _ := zk.catalog.Names()
	return names
}

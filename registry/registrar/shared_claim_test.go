package registrar

import (
	"errors"
	"log/slog"
	"testing"

	"github.com/go-zookeeper/zk"

	"github.com/zksidecar/zksidecar/registry"
	"github.com/zksidecar/zksidecar/session"
	"github.com/zksidecar/zksidecar/test/zktest"
)

var (
	staging     = registry.Layout{Dubbo: "/staging"}
	sharedClaim = registry.DefaultLayout.Claim("db")
)

// claims takes the two steps of a claim apart, so that a test can order those of two sidecars.
type claims struct {
	*zktest.Observer
	t       *testing.T
	session *session.Session
}

func newClaims(t *testing.T) claims {
	t.Parallel()
	addr, chroot := zktest.Shared(t)
	s, err := RunClient(t, addr, chroot, slog.New(slog.DiscardHandler)).Session(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return claims{zktest.Observe(t, addr+chroot), t, s}
}

func (c claims) must(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

// begin reads the guard, and returns the transaction.
func (c claims) begin(layout registry.Layout) (commit func() error) {
	g, err := readGuard(c.t.Context(), c.session, layout, "db")
	c.must(err)
	p := pass{Registrar: new(Registrar), session: c.session}
	p.dirs = []dirChange{{directory: directory{path: layout.Providers("db"), prefix: "node"}, create: true}}
	return func() error { return p.claim(c.t.Context(), g, nil) }
}

// beginAsReleased makes the requests with which release 264c79b guards a claim.
func (c claims) beginAsReleased() (commit func() error) {
	c.must(createPersistent(c.t.Context(), c.session, "/zksidecar/claims/v1/db", `{"version":1}`))
	node, err := c.session.Stat(c.t.Context(), "/zksidecar/claims/v1/db")
	c.must(err)
	return func() error {
		_, err := c.session.Multi(c.t.Context(), session.SetOp("/zksidecar/claims/v1/db", []byte(`{"version":1}`), node.Version))
		return err
	}
}

func TestOnlyOneOfAReleasedAndANewClaimSucceeds(t *testing.T) {
	for name, layout := range map[string]registry.Layout{"default": registry.DefaultLayout, "staging": staging} {
		t.Run(name, func(t *testing.T) {
			c := newClaims(t)
			race := func(when string, first, second func() error) {
				t.Helper()
				c.must(first())
				if err := second(); !lostRace(err) {
					t.Errorf("%s, the second claim gave %v", when, err)
				}
			}
			ours := c.begin(layout)
			race("on a fresh ensemble", c.beginAsReleased(), ours)
			race("with the release first", c.beginAsReleased(), c.begin(layout))
			race("with the release second", c.begin(layout), c.beginAsReleased())
			race("after a new sidecar's claim", c.begin(layout), c.beginAsReleased())
			c.must(c.begin(registry.DefaultLayout)())
			race("after a claim in the default environment", c.begin(layout), c.beginAsReleased())
		})
	}
}

func TestEnvironmentsShareNoClaimOnAFreshEnsemble(t *testing.T) {
	c := newClaims(t)
	c.must(c.begin(staging)())
	if _, err := c.session.Stat(t.Context(), sharedClaim); !errors.Is(err, session.ErrNoNode) {
		t.Errorf("staging left the default environment's node: %v", err)
	}
	c.must(c.begin(registry.DefaultLayout)())
	production := c.begin(registry.DefaultLayout)
	c.must(c.begin(staging)())
	c.must(production())
}

func TestSharedClaimThatMayNotBeUsedStopsNothing(t *testing.T) {
	c := newClaims(t)
	c.must(c.begin(staging)())
	restrict := func(path string, perms int32) {
		_, err := c.Conn.SetACL(c.Chroot+path, zk.WorldACL(perms|zk.PermAdmin), -1)
		c.must(err)
	}
	restrict(registry.ClaimsRoot, zk.PermRead)
	c.must(c.begin(staging)())
	restrict(registry.ClaimsRoot, zk.PermAll)
	c.must(c.beginAsReleased()())
	for _, perms := range []int32{zk.PermRead, 0} {
		restrict(sharedClaim, perms)
		c.must(c.begin(staging)())
	}
}

func TestEnvironmentsThatShareACuratorRootHaveOnePrimaryThere(t *testing.T) {
	c := newClaims(t)
	begin := func(layout registry.Layout) (commit func() error) {
		g, err := readGuard(t.Context(), c.session, layout, "db")
		c.must(err)
		p := pass{Registrar: new(Registrar), session: c.session}
		p.dirs = []dirChange{{directory: directory{path: layout.CuratorDir("db"), prefix: "node"}, create: true}}
		return func() error { return p.claim(t.Context(), g, nil) }
	}
	for _, when := range []string{"the directory is missing", "the directory exists"} {
		first, second := begin(registry.DefaultLayout), begin(registry.Layout{Curator: "/services"})
		c.must(first())
		if err := second(); !lostRace(err) {
			t.Errorf("when %s, the second claim gave %v", when, err)
		}
	}
}

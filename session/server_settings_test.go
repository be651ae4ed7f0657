package session_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/go-zookeeper/zk"

	"github.com/zksidecar/zksidecar/session"
	"github.com/zksidecar/zksidecar/test/zktest"
)

func TestServerWithOtherSettings(t *testing.T) {
	t.Parallel()
	addr := zktest.Start(t, zktest.Options{JVMFlags: []string{
		"-Djute.maxbuffer=262144", "-Dzookeeper.DigestAuthenticationProvider.digestAlg=SHA-256",
	}}).ConnectString()

	t.Run("a write over jute.maxbuffer gives up", func(t *testing.T) {
		ctx, client := t.Context(), run(t, addr, session.Options{})
		s := connected(t, client)
		must(s.Create(ctx, "/big", session.Spec{Kind: session.Persistent}))
		large := make([]byte, 300_000)
		_, setErr := session.Retry(func() (session.Node, error) { return s.Set(ctx, "/big", large, session.AnyVersion) })
		_, createErr := s.Create(ctx, "/bigger", session.Spec{Kind: session.Persistent, Data: large})
		_, multiErr := s.Multi(ctx, session.SetOp("/big", large, session.AnyVersion))
		for _, err := range []error{setErr, createErr, multiErr} {
			if !errors.Is(err, session.ErrTooLarge) || !strings.Contains(err.Error(), "jute.maxbuffer") {
				t.Errorf("got %v", err)
			}
		}
		must(s.Set(ctx, "/big", large[:200_000], session.AnyVersion))
		if n := client.Status().Connections; n > 4 {
			t.Errorf("%d connections", n)
		}
	})

	t.Run("a masked entry is copied under any digestAlg", func(t *testing.T) {
		s := connected(t, run(t, addr, session.Options{Auth: "app:secret"}))
		must(s.Create(t.Context(), "/masked", session.Spec{Kind: session.Persistent}))
		if err := s.SetACL(t.Context(), "/masked", zk.AuthACL(zk.PermAll&^zk.PermAdmin)); err != nil {
			t.Fatal(err)
		}
		path := must(s.Create(t.Context(), "/masked/a/b", session.Spec{Kind: session.Persistent, Parents: session.Persistent}))
		must(s.Get(t.Context(), path))
	})
}

func TestLargeWritesThatSucceedAreNeverRefused(t *testing.T) {
	t.Parallel()
	addr, chroot := zktest.Shared(t)
	relay := zktest.NewRelay(t, addr)
	s := connected(t, run(t, relay.Addr+chroot, session.Options{}))
	for range 4 {
		relay.LoseReply(zktest.OpSetData)
		must(session.Retry(func() (session.Node, error) {
			return s.Set(t.Context(), "/", make([]byte, 300_000), session.AnyVersion)
		}))
	}
}

func TestCreateRightWithoutReadIsEnough(t *testing.T) {
	t.Parallel()
	addr, chroot := zktest.Shared(t)
	ctx, spec := t.Context(), session.Spec{Kind: session.Ephemeral, Parents: session.Persistent}
	must(zktest.Observe(t, addr).Conn.Create(chroot+"/root", nil, 0, zk.WorldACL(zk.PermCreate)))

	s := connected(t, run(t, addr+chroot, session.Options{Auth: "app:secret"}))
	acl := must(s.ACL(ctx, must(s.Create(ctx, "/root/a/b", spec))))
	if got, want := session.FormatACL(acl), session.FormatACL(zk.DigestACL(zk.PermAll, "app", "secret")); got != want {
		t.Errorf("ACL %s, want %s", got, want)
	}
	_, err := connected(t, run(t, addr+chroot, session.Options{})).Create(ctx, "/root/c/d", spec)
	if !errors.Is(err, session.ErrNoAuth) || !strings.Contains(err.Error(), "--zk-acl") {
		t.Errorf("without an identity: %v", err)
	}
	must(connected(t, run(t, addr+chroot, session.Options{ACL: zk.WorldACL(zk.PermAll)})).Create(ctx, "/root/c/d", spec))
}

package registry

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strings"
	"time"

	"github.com/zksidecar/zksidecar/session"
)

// PolicyEdit changes some keys of a policy, and leaves all others as they are.
type PolicyEdit struct {
	// Set holds the keys to set.
	Set   Policy
	Unset []string
	By    string
}

// Apply merges the edit into a service's policy and returns the result. If another writer comes
// between its read and its write, it merges again. An edit that changes nothing is not written.
//
// The node stays when its last key goes. It still records who did that, and its version never
// starts again, so a write that was based on an earlier policy always fails.
func (e PolicyEdit) Apply(ctx context.Context, s *session.Session, layout Layout, service string) (Policy, error) {
	if err := e.checkFallback(ctx, s, layout, service); err != nil {
		return Policy{}, err
	}
	path := layout.Policy(service)
	for {
		document, stat, err := readPolicyDocument(ctx, s, layout, service)
		if errors.Is(err, session.ErrInterrupted) {
			continue
		} else if err != nil {
			return Policy{}, err
		}
		missing := stat.Czxid == 0
		policy, data, err := e.merge(document, missing, service, path)
		switch {
		case err != nil || data == nil:
			return policy, err
		case missing:
			_, err = s.Create(ctx, path, session.Spec{Kind: session.Persistent, Parents: session.Persistent, Data: data})
		default:
			_, err = s.Set(ctx, path, data, stat.Version)
		}
		if !errors.Is(err, session.ErrBadVersion) && !errors.Is(err, session.ErrNodeExists) && !errors.Is(err, session.ErrInterrupted) {
			return policy, err
		}
	}
}

// merge returns the policy after the edit, and the node's new data, which is nil if it stays.
func (e PolicyEdit) merge(document policyDocument, missing bool, service, path string) (policy Policy, data []byte, err error) {
	keys := map[string]string{}
	maps.Copy(keys, document.Keys)
	maps.Copy(keys, e.Set.keys)
	for _, key := range e.Unset {
		if _, set := document.Keys[key]; !set && findPolicyKey(key) == nil {
			return Policy{}, nil, unknownPolicyKey(key)
		}
		delete(keys, key)
	}
	// Setting an inherited policy again makes it the environment's own.
	if !maps.Equal(keys, document.Keys) || missing && !e.Set.IsZero() {
		document.Salt = document.saltFor(keys, service)
		document.Keys = keys
		document.ChangedBy = e.By
		document.Changed = time.Now().UTC().Truncate(time.Second)
		data, _ = json.Marshal(document) // strings and the present time cannot fail
	}
	policy, err = document.policy()
	if err != nil {
		return Policy{}, nil, fmt.Errorf("%w: %s: %w; set or unset that key too, or use the release that wrote it", ErrUnreadablePolicy, path, err)
	}
	if len(data) > maxPolicySize {
		return Policy{}, nil, fmt.Errorf("the policy would have %d bytes, and the limit is %d", len(data), maxPolicySize)
	}
	return policy, data, nil
}

// saltFor gives the salt that goes with new keys. It follows from the keys and the service, so the
// same commands on a new ensemble give the same cookies. Release 264c79b stored a random salt,
// which stays if clients may have cookies that were made with it.
func (d policyDocument) saltFor(keys map[string]string, service string) string {
	startsCookies := strings.HasPrefix(keys["sticky"], string(StickyCookie)) && !strings.HasPrefix(d.Keys["sticky"], string(StickyCookie))
	switch {
	case keys[cookieSaltKey] != "":
		return keys[cookieSaltKey]
	case d.Salt == "", startsCookies, d.Keys[cookieSaltKey] != "":
		return service
	default:
		return d.Salt
	}
}

package registry

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

const (
	// policyFormat is the version in a policy's node. A new key does not change it, since
	// readers keep the keys that they do not know.
	policyFormat = 1
	// maxPolicySize bounds what each caller keeps in memory and saves.
	maxPolicySize = 16 << 10
)

// Policy is how a service's owner wants every caller to treat it. The zero value is no
// policy. It holds nothing secret. Change it only with Set, which keeps the fields
// and the text of the keys in step.
type Policy struct {
	// Split gives selectors fixed shares of the traffic. The other instances get the rest.
	Split  []Share
	Sticky Sticky
	Cookie Cookie
	// ResponseTimeout, if not nil, replaces the caller's flag. Zero is no limit.
	ResponseTimeout *time.Duration
	// MaxRequests bounds the open requests from one sidecar. Zero leaves that to the sidecar.
	MaxRequests              int
	NoOutliers, NoLastResort bool
	// CloseOnLeave, if not nil, is how long tunnels and streams to an instance that has
	// left stay open. Zero cuts them at once.
	CloseOnLeave *time.Duration
	// Failback lets an earlier primary take over again.
	Failback bool
	// KeepPrimaryInOutage has a caller that has lost ZooKeeper go on using its last primary.
	KeepPrimaryInOutage bool
	TLS                 TLSPolicy
	// TLSName is the name in the certificates of the service's HTTPS instances.
	TLSName string
	// Host replaces the Host of requests. It may have a port.
	Host string
	// Fallback names the service to use while this one has no instance.
	Fallback string

	// Salt goes into sticky cookies. A client that does not know it cannot find an instance's
	// address by trying all. It is stored beside the keys, where every release reads it.
	Salt string

	// ChangedBy and Changed say who made the last change, and when. ChangedBy is free text.
	ChangedBy string
	Changed   time.Time

	// keys holds every key as it was written, those of newer releases too.
	keys map[string]string
}

// TLSPolicy says whether instances without TLS get traffic. If it is empty, the service's
// TLSHistory decides.
type TLSPolicy string

// The values of the key tls.
const (
	TLSRequired TLSPolicy = "required"
	TLSOptional TLSPolicy = "optional"
)

// Share is the part of a service's traffic that a selector gets.
type Share struct {
	Selector string // as it stands in front of a name: one label, or several with dots
	Percent  float64
}

// Sticky says what keeps a client with one instance. The zero value is nothing.
type Sticky struct {
	By StickyKind
	// Name is that of the header, or of the application's cookie. It is empty for our own cookie.
	Name string
}

// Cookie has the settings of our own sticky cookie. The zero value is the defaults.
type Cookie struct {
	Name, Domain string
	Age          time.Duration
}

// StickyKind is what identifies a client.
type StickyKind string

// The kinds of stickiness.
const (
	StickyCookie StickyKind = "cookie"
	StickyHeader StickyKind = "header"
	StickySource StickyKind = "source"
)

// PolicyEntry is one key of a policy, for display. An unknown one may hold any text.
type PolicyEntry struct {
	Key, Value string
	// Unknown marks a key of a newer release, which this one keeps and does not obey.
	Unknown bool
}

// IsZero reports whether the policy has no key.
func (p Policy) IsZero() bool { return len(p.keys) == 0 }

// Entries lists the keys that are set, in alphabetical order.
func (p Policy) Entries() []PolicyEntry {
	var entries []PolicyEntry
	for _, key := range slices.Sorted(maps.Keys(p.keys)) {
		entries = append(entries, PolicyEntry{key, p.keys[key], findPolicyKey(key) == nil})
	}
	return entries
}

// String gives the keys as `policy set` takes them. It is safe to print.
func (p Policy) String() string {
	var words []string
	for _, entry := range p.Entries() {
		words = append(words, entry.String())
	}
	return strings.Join(words, " ")
}

// String gives KEY=VALUE. It is safe to print.
func (e PolicyEntry) String() string {
	if e.Unknown {
		return fmt.Sprintf("%q (not known to this release)", e.Key+"="+e.Value)
	}
	return e.Key + "=" + e.Value
}

// Set gives a key a value. If either is wrong, the error says what is right.
func (p *Policy) Set(key, value string) error {
	known := findPolicyKey(key)
	if known == nil {
		return unknownPolicyKey(key)
	}
	changed := *p
	if err := known.parse(&changed, value); err != nil {
		return fmt.Errorf("%.80q: %w", key+"="+value, err)
	}
	changed.keys = map[string]string{}
	maps.Copy(changed.keys, p.keys)
	changed.keys[key] = value
	*p = changed
	return nil
}

// policyDocument is the JSON of a policy: in its node, in the state file and in the API.
type policyDocument struct {
	Version   int               `json:"version"`
	Keys      map[string]string `json:"keys"`
	Salt      string            `json:"salt,omitempty"`
	ChangedBy string            `json:"changed_by,omitempty"`
	Changed   time.Time         `json:"changed,omitzero"`
	// Inherited, in the default environment's node, is what the other environments inherit. If it is
	// missing, the document was stored for all environments, and they inherit the document itself.
	Inherited *policyDocument `json:"inherited,omitempty"`
}

// inheritance is what other environments inherit from the default environment's document.
func (d policyDocument) inheritance() policyDocument { return *cmp.Or(d.Inherited, &d) }

// ParseInheritedPolicy reads the data of the node at Layout.InheritedPolicy.
func ParseInheritedPolicy(data []byte) (Policy, error) {
	document, err := parsePolicyDocument(data)
	if err != nil {
		return Policy{}, err
	}
	return document.inheritance().policy()
}

// ParsePolicy reads the data of a policy's node. A known key with a value that this release
// does not understand makes the whole policy unreadable, since keys are meant to act together.
func ParsePolicy(data []byte) (Policy, error) {
	document, err := parsePolicyDocument(data)
	if err != nil {
		return Policy{}, err
	}
	return document.policy()
}

func parsePolicyDocument(data []byte) (policyDocument, error) {
	var document policyDocument
	switch {
	case len(data) > maxPolicySize:
		return document, fmt.Errorf("it is longer than %d bytes", maxPolicySize)
	case json.Unmarshal([]byte(strings.TrimPrefix(string(data), "\uFEFF")), &document) != nil || document.Version == 0:
		return document, errors.New("it is not the JSON that `zksidecar policy set` writes")
	case document.Version != policyFormat:
		return document, fmt.Errorf("it has format version %d, and this release reads version %d", document.Version, policyFormat)
	}
	return document, nil
}

func (d policyDocument) policy() (Policy, error) {
	if len(d.Keys) == 0 {
		return Policy{}, nil
	}
	p := Policy{Salt: d.Salt, ChangedBy: d.ChangedBy, Changed: d.Changed, keys: d.Keys}
	for _, key := range policyKeys {
		if value, set := d.Keys[key.name]; set {
			if err := key.parse(&p, value); err != nil {
				return Policy{}, fmt.Errorf("%.80q: %w", key.name+"="+value, err)
			}
		}
	}
	return p, nil
}

// MarshalJSON writes what ParsePolicy reads.
func (p Policy) MarshalJSON() ([]byte, error) {
	keys := map[string]string{}
	maps.Copy(keys, p.keys)
	return json.Marshal(policyDocument{Version: policyFormat, Keys: keys, Salt: p.Salt, ChangedBy: p.ChangedBy, Changed: p.Changed})
}

// UnmarshalJSON takes a policy that a newer release saved, and this one cannot read, for none.
// An error would lose the peers that are saved with it. The policy's node reports the problem.
func (p *Policy) UnmarshalJSON(data []byte) error {
	*p, _ = ParsePolicy(data)
	return nil
}

package fleet

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/zksidecar/zksidecar/session"
)

const (
	historyFormat = 1
	// maxEntries is how many changes a service's history keeps.
	maxEntries = 50
	// maxEntrySize bounds the text of one, so that a history fits in a node.
	maxEntrySize = 8 << 10
	maxLineSize  = 1 << 10
)

var errUnreadableHistory = errors.New("it is not a history that this release can read")

// Author is one run of a command that changes something.
type Author struct {
	At      time.Time `json:"at"`
	Who     string    `json:"by"`
	Command string    `json:"command"`
}

// Entry is what one command did to one service.
type Entry struct {
	Author
	Changes []string `json:"changes"`
	// Ensembles names those that have the entry, if there are several. It is not stored.
	Ensembles []string `json:"ensembles,omitempty"`
}

// history is the node at Layout.History. Only commands read it.
type history struct {
	Version int     `json:"version"`
	Entries []Entry `json:"entries"`

	path string
	stat session.Stat // zero while the node is missing
}

// readHistory first lets the server catch up, so that later reads are current too.
func (e Ensemble) readHistory(ctx context.Context, service string) (history, error) {
	h := history{path: e.Layout.History(service)}
	if err := e.Session.Sync(ctx); err != nil {
		return h, err
	}
	node, err := e.Session.Get(ctx, h.path)
	if errors.Is(err, session.ErrNoNode) {
		return h, nil
	}
	h.stat = node.Stat
	// An empty node is one that was made to give it an ACL.
	if len(node.Data) > 0 && (json.Unmarshal(node.Data, &h) != nil || h.Version != historyFormat) {
		return history{}, fmt.Errorf("%s: %w; `zksidecar node rm %[1]s` removes it", h.path, errUnreadableHistory)
	}
	return h, err
}

// add is the step that stores one more entry. It fails if the node has changed since it was read.
func (h history) add(by Author, changes []string) session.Op {
	entry := Entry{Author: by}
	for i, change := range changes {
		if len(change) > maxLineSize {
			change = strings.ToValidUTF8(change[:maxLineSize], "") + "..."
		}
		if text, _ := json.Marshal(append(entry.Changes, change)); len(text) > maxEntrySize {
			entry.Changes = append(entry.Changes, fmt.Sprintf("and %d more", len(changes)-i))
			break
		}
		entry.Changes = append(entry.Changes, change)
	}
	h.Version = historyFormat
	h.Entries = latest(append(h.Entries, entry))
	data, _ := json.Marshal(h) // strings and times that were read or are the present cannot fail
	if h.stat.Czxid == 0 {
		return session.CreateOp(h.path, session.Spec{Kind: session.Persistent, Data: data})
	}
	return session.SetOp(h.path, data, h.stat.Version)
}

func latest(entries []Entry) []Entry { return entries[max(0, len(entries)-maxEntries):] }

// History lists the latest changes to a service, the oldest first. Each ensemble's entries stay in
// the order in which they were written, whatever their authors' clocks said.
func (r Reader) History(ctx context.Context, service string) ([]Entry, error) {
	histories, err := inEach(r, func(e Ensemble) (history, error) { return e.readHistory(ctx, service) })
	var all []Entry
	for n, h := range histories {
		next := 0
		for _, entry := range h.Entries {
			i := slices.IndexFunc(all, func(known Entry) bool {
				isFromEarlier := n > 0 && !slices.Contains(known.Ensembles, r.Ensembles[n].Name)
				return isFromEarlier && known.At.Equal(entry.At) && known.Who == entry.Who && slices.Equal(known.Changes, entry.Changes)
			})
			if i < 0 {
				for next < len(all) && !all[next].At.After(entry.At) {
					next++
				}
				i, entry.Ensembles = next, nil
				all = slices.Insert(all, i, entry)
			}
			all[i].Ensembles = r.Ensembles[n].addName(all[i].Ensembles)
			next = max(next, i+1)
		}
	}
	return latest(all), err
}

// Remembers reports whether a name has a policy or a history. Both outlast their service.
func (r Reader) Remembers(ctx context.Context, service string) bool {
	found, _ := inEach(r, func(e Ensemble) (bool, error) {
		inherited, _ := e.policy(ctx, service)
		_, noPolicy := e.Session.Stat(ctx, e.Layout.Policy(service))
		_, noHistory := e.Session.Stat(ctx, e.Layout.History(service))
		return !inherited.IsZero() || noPolicy == nil || noHistory == nil, nil
	})
	return slices.Contains(found, true)
}

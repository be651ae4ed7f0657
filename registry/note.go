package registry

import (
	"strings"
	"time"
)

// Note says who wrote a rule, when and why. By and Reason are free text.
type Note struct {
	By     string    `json:"by,omitempty"`
	Reason string    `json:"reason,omitempty"`
	At     time.Time `json:"at,omitzero"`
	// WholeHost says that the command named a host, and not this one instance.
	WholeHost bool `json:"whole_host,omitempty"`
}

// NewNote returns a note that is the same after it has been written and read.
func NewNote(by, reason string, at time.Time) Note {
	return Note{By: strings.ToValidUTF8(by, "?"), Reason: strings.ToValidUTF8(reason, "?"), At: at.UTC().Truncate(time.Second)}
}

// IsZero reports whether there is no note, as for a rule that another tool wrote.
func (n Note) IsZero() bool { return n.At.IsZero() }

// String gives "by WHO at TIME: REASON".
func (n Note) String() string {
	text := "by " + n.By + " at " + n.At.UTC().Format(time.RFC3339)
	if n.WholeHost {
		text += ", with its host"
	}
	if n.Reason != "" {
		text += ": " + n.Reason
	}
	return text
}

// NoteFor gives the latest note among the rules that left an instance as it is.
func NoteFor(in Instance, rules []Rule) (note Note) {
	for _, r := range rules {
		disables, weighs := r.Disabled != nil && *r.Disabled, r.Weight != nil && *r.Weight == in.Weight
		if r.matches(in) && (disables || (weighs && !in.Disabled)) && r.Note.At.After(note.At) {
			note = r.Note
		}
	}
	return note
}

package registry

import (
	"strings"
	"unique"
)

// DubboExport is what a caller must know of a Dubbo provider, beside its group and version.
type DubboExport struct {
	// Path is the path of the provider's URL, unless that is the interface's name.
	Path string `json:"path,omitempty"`
	// Methods has the methods' names with commas between them. It is empty if they are not known.
	Methods string `json:"methods,omitempty"`
	// Token is never saved. NeedsToken is, so a saved instance can tell that it has lost its token.
	Token      Token `json:"-"`
	NeedsToken bool  `json:"needs_token,omitempty"`
	// NeedsTypes says that the provider fails a generic call that does not name the parameters' types.
	NeedsTypes bool `json:"needs_types,omitempty"`
}

// HasMethod reports whether Methods lists name.
func (e *DubboExport) HasMethod(name string) bool {
	for method := range strings.SplitSeq(e.Methods, ",") {
		if method == name {
			return name != ""
		}
	}
	return false
}

// Token is the secret that a Dubbo provider may demand with each call. It holds only a
// pointer in a private field, so no formatter or encoder can show the text.
type Token struct{ text unique.Handle[string] }

// NewToken returns the zero Token for "".
func NewToken(text string) Token {
	if text == "" {
		return Token{}
	}
	return Token{unique.Make(text)}
}

// Reveal returns the text. It is for the provider, and for the process that replaces this one.
func (t Token) Reveal() string {
	if t == (Token{}) {
		return ""
	}
	return t.text.Value()
}

// Equal reports whether both have the same text.
func (t Token) Equal(other Token) bool { return t == other }

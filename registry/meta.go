package registry

import (
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode"
)

// ZoneParam is the key of Instance.Zone in a node, as in Dubbo and Spring Cloud.
const ZoneParam = "zone"

// Meta is the metadata of an instance that may be shown and saved. It is any text from the
// registry. Instances share it, so it must not be changed.
type Meta map[string]string

// A key may name a secret if it holds one of secretParts, has one of secretWords as a word, or has
// a word with one of secretEndings, as in "dbpass".
var (
	secretParts   = []string{"token", "passw", "passphrase", "pwd", "secret", "credential", "authoriz", "authentic", "private", "signature", "cookie", "sessionid", "webhook"}
	secretWords   = []string{"pin", "salt", "jwt", "dsn", "ak", "sk", "psk", "sig", "cred", "creds"}
	secretEndings = []string{"key", "keys", "pass", "auth"}
	// secretPrefixes begin a JWT, a PEM block, an Authorization header and well-known kinds of API key.
	secretPrefixes = []string{"eyJ", "-----BEGIN", "Bearer ", "Basic ", "AKIA", "ghp_", "github_pat_", "glpat-", "xoxb-", "xoxp-", "sk_live_", "sk-"}
)

// MayBeSecret reports whether the key or the value looks like that of a secret. It errs
// toward yes, and cannot know a plain word under a plain key.
func (m Param) MayBeSecret() bool {
	unescaped, _ := url.QueryUnescape(m.Value) // what is not escaped rightly is judged as it stands
	return namesSecret(m.Key) || holdsSecret(m.Value) || unescaped != m.Value && holdsSecret(unescaped)
}

// HideSecrets ends a text, such as a program's output, where a secret may begin: at a word that
// looks like one, or after a word that names one.
func HideSecrets(text string) string {
	const hidden = "[the rest is hidden]"
	words := strings.Fields(text)
	for i, word := range words {
		bare := strings.TrimFunc(word, func(r rune) bool { return unicode.IsPunct(r) && r != '-' })
		isName := !strings.ContainsFunc(bare, func(r rune) bool { return !unicode.IsLetter(r) })
		announces := namesSecret(word) || slices.Contains(secretPrefixes, bare+" ")
		switch {
		case isName && announces && !looksRandom(bare) && i+1 < len(words):
			return strings.Join(append(words[:i+1], hidden), " ")
		case !isName && announces, (Param{Value: word}).MayBeSecret(), holdsSecret(bare), cutCredentials().MatchString(word):
			return strings.Join(append(words[:i], hidden), " ")
		}
	}
	return text
}

// cutCredentials finds scheme://user:password in an output that was cut before the "@".
var cutCredentials = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`://[^/:\[]*:\d*\pL`) })

func namesSecret(key string) bool {
	key = strings.ToLower(splitCamelCase(key))
	words := strings.FieldsFunc(key, func(r rune) bool { return !unicode.IsLetter(r) })
	joined := strings.Join(words, "")
	return slices.ContainsFunc(secretParts, func(part string) bool { return strings.Contains(joined, part) }) ||
		slices.ContainsFunc(words, func(word string) bool {
			return slices.Contains(secretWords, word) || slices.ContainsFunc(secretEndings, func(end string) bool { return strings.HasSuffix(word, end) })
		})
}

// splitCamelCase turns "dbPass" into "db Pass".
func splitCamelCase(text string) string {
	var split strings.Builder
	var last rune
	for _, r := range text {
		if unicode.IsLower(last) && unicode.IsUpper(r) {
			split.WriteByte(' ')
		}
		split.WriteRune(r)
		last = r
	}
	return split.String()
}

func holdsSecret(value string) bool {
	// user:password@host, scheme://token@host, and Oracle's jdbc:oracle:thin:user/password@host.
	if at := strings.LastIndexByte(value, '@'); at >= 0 && strings.ContainsAny(value[:at], ":/") {
		return true
	}
	// A key in front of "=" or ":", as in a query, a connection string or JSON.
	for rest := value; strings.ContainsAny(rest, "=:"); {
		end := strings.IndexAny(rest, "=:")
		if key := rest[strings.LastIndexAny(rest[:end], "?&;,/{")+1 : end]; namesSecret(key) {
			return true
		}
		rest = rest[end+1:]
	}
	return slices.ContainsFunc(secretPrefixes, func(prefix string) bool { return strings.HasPrefix(value, prefix) }) ||
		slices.ContainsFunc(strings.FieldsFunc(value, func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) }), looksRandom)
}

// looksRandom recognizes a generated key: a long word that often changes between digits, small
// letters and capitals. A commit's hash has no capitals, and a Java class changes rarely.
func looksRandom(word string) bool {
	const shortestKey = 20
	if len(word) < shortestKey || word == strings.ToLower(word) || word == strings.ToUpper(word) {
		return false
	}
	changes := 0
	for i := 1; i < len(word); i++ {
		if word[i]>>5 != word[i-1]>>5 { // in ASCII these bits tell the three kinds apart
			changes++
		}
	}
	return 2*changes >= len(word)
}

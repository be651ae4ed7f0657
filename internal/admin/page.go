package admin

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"encoding/base64"
	"fmt"
	"html/template"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"time"
	"unicode"

	"github.com/zksidecar/zksidecar/base/spelling"
	"github.com/zksidecar/zksidecar/internal/api"
)

var (
	//go:embed page/*.html
	pageFiles embed.FS
	//go:embed page/page.css
	pageStyle string
	//go:embed page/page.js
	pageScript string
)

// pageTemplates are parsed at their first use, which most commands never reach.
var pageTemplates = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("page").Funcs(template.FuncMap{
		"style":   func() template.CSS { return template.CSS(pageStyle) },
		"script":  func() template.JS { return template.JS(pageScript) },
		"since":   func(t time.Time) string { return Age(time.Since(t)) },
		"count":   spelling.Plural,
		"short":   shorten,
		"join":    strings.Join,
		"number":  numberText,
		"latency": latencyText,
		"spans":   spansOf,
		"words":   func(command string) []string { return strings.Split(command, " ") },
		"halves":  func(text string) []string { return strings.SplitAfterN(text, ": ", 2) },
	}).ParseFS(pageFiles, "page/*.html"))
})

// pageFrame is what every view shows, in frame.html.
type pageFrame struct {
	api.Status
	Query   pageQuery
	IsFleet bool
	// HidesFleet says that the fleet's view would refuse this caller, so no link leads there.
	HidesFleet bool
	// Lead is the worst notice. If that is not the headline, the headline is the first of Others.
	Lead   api.Notice
	Others capped[api.Notice]
	Doctor string
}

func newPageFrame(status api.Status, q pageQuery) pageFrame {
	lead, others := status.Notices()
	if len(others) > 0 && others[0].Severity > lead.Severity {
		lead, others[0] = others[0], lead
	}
	doctor := api.Client{Addr: status.Listeners.Admin}.CommandLine("doctor", "")
	return pageFrame{Status: status, Query: q, Lead: lead, Others: firstOf(others, maxNotices), Doctor: doctor}
}

func renderPage[View any](w http.ResponseWriter, file string, view View) error {
	var page bytes.Buffer
	if err := pageTemplates().ExecuteTemplate(&page, file, view); err != nil {
		return err
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	// The template escapes all text. Should that ever fail, nothing else may run or load.
	w.Header().Set("Content-Security-Policy", fmt.Sprintf(
		"default-src 'none'; style-src %s; script-src %s; connect-src 'self'; img-src data:; base-uri 'none'; form-action 'self'; frame-ancestors 'none'",
		hashSource(pageStyle), hashSource(pageScript)))
	_, _ = w.Write(bytes.Map(replaceControl, page.Bytes())) // fails only if the caller has left
	return nil
}

func hashSource(text string) string {
	sum := sha256.Sum256([]byte(text))
	return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}

// replaceControl replaces the characters that would hide, or reverse the text around them.
func replaceControl(r rune) rune {
	if r != '\n' && r != '\t' && unicode.In(r, unicode.Cc, unicode.Bidi_Control) {
		return unicode.ReplacementChar
	}
	return r
}

// span is plain text, and the code that follows it.
type span struct{ Text, Code string }

// codeSpan takes no space next to a backtick, so a stray one in a reason does not pair with a command's.
var codeSpan = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile("`([^` ](?:[^`]*[^` ])?)`") })

func spansOf(text string) (spans []span) {
	done := 0
	for _, at := range codeSpan().FindAllStringSubmatchIndex(text, -1) {
		spans, done = append(spans, span{text[done:at[0]], text[at[2]:at[3]]}), at[1]
	}
	return append(spans, span{Text: text[done:]})
}

// shorten bounds text from the registry.
func shorten(limit int, text string) string {
	if short := fmt.Sprintf("%.*s", limit, text); len(short) < len(text) {
		return short + "…"
	}
	return text
}

// Age writes a duration for a person, in its two largest units.
func Age(d time.Duration) string {
	switch s := int(max(d, 0).Seconds()); {
	case s < 60:
		return fmt.Sprintf("%ds", s)
	case s < 3600:
		return fmt.Sprintf("%dm %ds", s/60, s%60)
	case s < 86400:
		return fmt.Sprintf("%dh %dm", s/3600, s%3600/60)
	default:
		return fmt.Sprintf("%dd %dh", s/86400, s%86400/3600)
	}
}

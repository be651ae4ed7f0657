package dubbo

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/zksidecar/zksidecar/balancer/internal/message"
	"github.com/zksidecar/zksidecar/balancer/internal/translate"
	"github.com/zksidecar/zksidecar/base/dubbowire"
	"github.com/zksidecar/zksidecar/base/hessian"
)

// AttachmentsHeader has a call's attachments as a JSON object, and then those of its reply. A header
// for each would lose the letter case of the keys.
const AttachmentsHeader = "X-Dubbo-Attachments"

// maxReplyAttachments is as much of a response's head as common HTTP clients take.
const maxReplyAttachments = 64 << 10

// reservedKey matches the keys that say where a call goes and how it is read. Triple makes a header of
// each key, so letter case does not matter, and it would read "token-bin" as the bytes of "token".
var reservedKey = regexp.MustCompile(`(?i)^(token|group|version|path|interface|dubbo|generic|serialization|timeout|_to|async|return|` +
	`(remote\.)?application|dubbo\.(tag|stub\.event)|callback\.service\.instid|_iscallbackserviceinvoke|sys_callback_arg-.*|` +
	`(tri|grpc|rest-service|content)-.*|.*-bin|http-status|host|te|trailer|expect|connection|keep-alive|proxy-connection|transfer-encoding|upgrade)$`)

var errNotAnObject = badCall(`%s must be a JSON object in UTF-8 whose values are strings, such as {"userId":"7"}`, AttachmentsHeader)

// attachments are those of one call.
type attachments struct {
	list []translate.Attachment
	// wantsReply says that the client has sent the header. No other client expects a long one back.
	wantsReply bool
}

// readAttachments takes the client's, and lets the sidecar change them.
func readAttachments(req *translate.Request) (a attachments, err error) {
	for _, field := range req.Header {
		if message.EqualFold(field.Name, AttachmentsHeader) {
			a.wantsReply = true
			if err := a.parse(field.Value); err != nil {
				return a, err
			}
		}
	}
	a.list = req.Attach(a.list)
	return a, nil
}

// withTrace returns a copy with the context of one try, unless the client has attached its own.
func (a *attachments) withTrace(trace []translate.Attachment) attachments {
	traced := *a
	if len(trace) > 0 && !slices.ContainsFunc(a.list, hasKey(translate.TraceKey)) {
		traced.list = slices.Clone(a.list)
		traced.set(trace)
	}
	return traced
}

func (a *attachments) set(added []translate.Attachment) {
	for _, one := range added {
		a.list = append(slices.DeleteFunc(a.list, hasKey(one.Key)), one)
	}
}

func hasKey(key string) func(translate.Attachment) bool {
	return func(a translate.Attachment) bool { return message.EqualFold(a.Key, key) }
}

func (a *attachments) parse(text string) error {
	if text == "[]" { // PHP's empty map
		return nil
	}
	decoder := json.NewDecoder(strings.NewReader(text))
	if first, _ := decoder.Token(); first != json.Delim('{') || !utf8.ValidString(text) {
		return errNotAnObject
	}
	for decoder.More() {
		first, _ := decoder.Token()
		second, _ := decoder.Token()
		key, _ := first.(string)
		value, isString := second.(string)
		if !isString {
			return errNotAnObject
		}
		if err := a.add(key, value); err != nil {
			return err
		}
	}
	last, _ := decoder.Token()
	if _, err := decoder.Token(); last != json.Delim('}') || !errors.Is(err, io.EOF) {
		return errNotAnObject
	}
	return nil
}

func (a *attachments) add(key, value string) error {
	const maxCount = 256
	switch {
	case !message.IsToken(key):
		return badCall("the attachment's key %.100q must be fit for the name of an HTTP header: use letters, digits, dots, - and _", key)
	case message.EqualFold(key, translate.LaneKey):
		return badCall("the sidecar sets the attachment %q; name the lane in the lane header, which is X-Lane by default", key)
	case reservedKey.MatchString(key):
		return badCall("the attachment %.100q is reserved for Dubbo itself", key)
	case slices.ContainsFunc(a.list, hasKey(key)):
		return badCall("the attachment %.100q is repeated, perhaps in another letter case", key)
	case len(a.list) == maxCount:
		return badCall("the call has more than %d attachments", maxCount)
	}
	a.list = append(a.list, translate.Attachment{Key: key, Value: value})
	return nil
}

func (a *attachments) hessianEntries() (entries []hessian.Entry) {
	for _, one := range a.list {
		entries = append(entries, hessian.Entry{Key: hessian.String(one.Key), Value: hessian.String(one.Value)})
	}
	return entries
}

// unfitForTriple returns the key of an attachment that a header would not carry exactly, or "".
func (a *attachments) unfitForTriple() string {
	for _, one := range a.list {
		if message.TrimSpace(one.Value) != one.Value || !translate.IsPrintable(one.Value) {
			return one.Key
		}
	}
	return ""
}

func (a *attachments) addTripleFields(header *message.Header) {
	if len(a.list) == 0 {
		return
	}
	keys := map[string]string{}
	for _, one := range a.list {
		name := strings.ToLower(one.Key)
		*header = append(*header, message.Field{Name: name, Value: one.Value, Sensitive: true})
		if name != one.Key {
			keys[name] = one.Key
		}
	}
	if len(keys) > 0 {
		text, _ := json.Marshal(keys) // strings cannot fail
		header.Add(translate.KeysHeader, url.QueryEscape(string(text)))
	}
}

// tripleAttachments gives the trailer of a reply the form that attachments have over dubbo://.
func tripleAttachments(trailer message.Header) *hessian.Decoder {
	keys := translate.ParseKeys(trailer.Named(translate.KeysHeader))
	all := &hessian.Map{}
	for _, field := range trailer {
		key, isBinary := strings.CutSuffix(field.Name, "-bin")
		var value []rune
		for _, b := range []byte(field.Value) {
			value = append(value, rune(b)) // Java writes Latin-1
		}
		if isBinary { // base64, as for any byte[], but Triple leaves the padding out
			value = append(value, []rune("===")[:(4-len(value)%4)%4]...)
		}
		if own, has := keys[key]; has {
			key = own
		}
		all.Entries = append(all.Entries, hessian.Entry{Key: hessian.String(key), Value: hessian.String(value)})
	}
	return hessian.NewDecoder(hessian.Append(nil, all))
}

// attachmentsJSON returns the value of AttachmentsHeader. from has a map of attachments next, or is nil.
func (c *Call) attachmentsJSON(from *hessian.Decoder) (string, error) {
	if from == nil {
		return "{}", nil
	}
	all, err := from.Next()
	if err != nil {
		return "", err
	}
	w := jsonWriter{schema: c.schema, form: dubbowire.ByFields, limit: maxReplyAttachments}
	w.add("{")
	for entries := all.Contents(); all.Kind() == hessian.KindMap && entries.More(); {
		if key, value := entries.Next().Text(), entries.Next(); !reservedKey.MatchString(key) {
			w.beginMember()
			w.text(key)
			w.add(":")
			w.value(value, nil, 0)
		}
	}
	w.add("}")
	text := escapeForHeader(c.hideOwnToken(w.String()))
	if w.err != nil || len(text) > maxReplyAttachments {
		return "", fmt.Errorf("its attachments cannot be written as %d KiB of JSON", maxReplyAttachments>>10)
	}
	return text, nil
}

// escapeForHeader writes JSON in ASCII, because clients disagree on what other bytes in a header mean.
func escapeForHeader(text string) string {
	var ascii []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		if unit > '~' {
			ascii = fmt.Appendf(ascii, `\u%04x`, unit)
		} else {
			ascii = append(ascii, byte(unit))
		}
	}
	return string(ascii)
}

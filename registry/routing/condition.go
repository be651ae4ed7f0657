package routing

import (
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// notFound is what Dubbo 3 compares in place of an argument that the call does not have.
const notFound = "dubbo_internal_not_found_argument_condition_value"

var (
	tokenPattern      = regexp.MustCompile(`([&!=,]*)\s*([^&!=,\s]+)`)
	argumentPattern   = regexp.MustCompile(`arguments\[([0-9]+)\]`)
	attachmentPattern = regexp.MustCompile(`attachments\[(.+)\]`)
)

// Condition is one line of a condition rule, such as "method = find* => host = 10.1.*".
type Condition struct {
	Text string
	// The requests are those for which all of onCall and onCaller hold.
	onCall, onCaller []*term
	// then chooses the instances. If it is empty, none is chosen.
	then []*term
	// refuses leaves no instance, also without Rule.Force.
	refuses   bool
	forDubbo3 bool
}

// term tests the value of one key.
type term struct {
	key       string
	is, isNot values
	// argument is -1, and attachment is empty, unless the key names one rightly.
	argument   int
	attachment string
}

// ParseCondition reads a condition as Dubbo does. Its error does not quote the text.
func ParseCondition(text string, forDubbo3 bool) (*Condition, error) {
	if strings.TrimSpace(text) == "" {
		return nil, errors.New("is empty")
	}
	when, then, hasArrow := strings.Cut(strings.ReplaceAll(strings.ReplaceAll(text, "consumer.", ""), "provider.", ""), "=>")
	if !hasArrow {
		when, then = "", when
	}
	when, then = strings.TrimSpace(when), strings.TrimSpace(then)
	if when == "true" {
		when = ""
	}
	c := &Condition{Text: strings.TrimSpace(text), refuses: then == "" || then == "false", forDubbo3: forDubbo3}
	terms, whenErr := parseTerms(when)
	for _, t := range terms {
		if t.key == "method" || t.key == "methods" || t.isArgument() || t.isAttachment() {
			c.onCall = append(c.onCall, t)
		} else {
			c.onCaller = append(c.onCaller, t)
		}
	}
	var thenErr error
	if !c.refuses {
		c.then, thenErr = parseTerms(then)
	}
	if whenErr != nil || thenErr != nil {
		return nil, errors.New(`does not have the form "key = a,b & key != c => key = d"`)
	}
	return c, nil
}

func parseTerms(text string) (terms []*term, err error) {
	var (
		last *term
		list *values
		// positions keeps the work linear for a long text.
		positions = map[string]int{}
	)
	for _, token := range tokenPattern.FindAllStringSubmatch(text, -1) {
		switch sign, word := token[1], token[2]; {
		case sign == "" || sign == "&":
			i, known := positions[word]
			if !known {
				i, terms = len(terms), append(terms, newTerm(word))
				positions[word] = i
			} else if sign == "" {
				terms[i] = newTerm(word)
			}
			last = terms[i]
			continue
		case sign == "=" && last != nil:
			list = &last.is
		case sign == "!=" && last != nil:
			list = &last.isNot
		case sign != "," || list == nil:
			return nil, errors.ErrUnsupported
		}
		list.add(token[2])
	}
	return terms, nil
}

func newTerm(key string) *term {
	t := &term{key: key, argument: -1}
	head, _, _ := strings.Cut(key, ".") // so Dubbo finds no attachment whose key has a dot
	if found := argumentPattern.FindStringSubmatch(head); found != nil {
		if i, err := strconv.Atoi(found[1]); err == nil {
			t.argument = i
		}
	} else if found := attachmentPattern.FindStringSubmatch(head); found != nil {
		t.attachment = found[1]
	}
	return t
}

func (t *term) isArgument() bool   { return strings.HasPrefix(t.key, "arguments") }
func (t *term) isAttachment() bool { return strings.HasPrefix(t.key, "attachments") }

// InstanceKeys lists the parameters of an instance that the condition reads.
func (c *Condition) InstanceKeys() (keys []string) {
	for _, t := range c.then {
		keys = append(keys, t.key)
	}
	return keys
}

// TestsArguments reports whether the condition reads an argument of a call.
func (c *Condition) TestsArguments() bool { return slices.ContainsFunc(c.onCall, (*term).isArgument) }

// namesServices reports whether the condition is only for the services that it lists.
func (c *Condition) namesServices() bool {
	return slices.ContainsFunc(c.onCaller, func(t *term) bool { return (t.key == "interface" || t.key == "path") && !t.is.isEmpty() })
}

// Cost is the number of comparisons that the condition may take.
func (c *Condition) Cost() (cost int) {
	for _, t := range slices.Concat(c.onCall, c.onCaller, c.then) {
		cost += 1 + len(t.is.patterns) + len(t.isNot.patterns)
	}
	return cost
}

func (c *Condition) holdsForCall(call Call) bool {
	if call == nil {
		return len(c.onCall) == 0
	}
	for _, t := range c.onCall {
		value, found := notFound, c.forDubbo3
		switch {
		case t.isArgument() && t.argument >= 0:
			if text, has := call.Argument(t.argument); has {
				value, found = text, text != UnseenArgument
			}
		case t.isAttachment() && t.attachment != "":
			value, found = call.Attachment(t.attachment)
		case !t.isArgument() && !t.isAttachment():
			value, found = call.Method(), true
		}
		if !found || !t.accepts(value, nil) {
			return false
		}
	}
	return true
}

// params gives the parameters of a URL. One that is missing is empty.
type params func(key string) string

// allHold tests terms on the parameters of one side. caller is nil if that is the caller's side.
func (c *Condition) allHold(terms []*term, side, caller params) bool {
	for _, t := range terms {
		value := side(t.key)
		if value == "" && (c.forDubbo3 || !t.is.isEmpty()) || value != "" && !t.accepts(value, caller) {
			return false
		}
	}
	return true
}

func (t *term) accepts(value string, caller params) bool {
	if t.is.isEmpty() {
		return !t.isNot.isEmpty() && !t.isNot.match(value, caller)
	}
	return t.is.match(value, caller) && !t.isNot.match(value, caller)
}

package dubbowire

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/zksidecar/zksidecar/base/hessian"
)

// Exception is what a call threw.
type Exception struct {
	Class string
	// Message may quote a token, so Error leaves it out.
	Message string
	// ThrownIn is the innermost method on the stack that is not the JDK's, with its class. It is
	// empty for what the method of a generic call threw, whose stack does not come along.
	ThrownIn string
	// Fields are those that its class adds to Throwable. Only a typed call gets them.
	Fields []hessian.Entry
}

func (e *Exception) Error() string { return fmt.Sprintf("the call threw %.200q", e.Class) }

// ExceptionOf reads a Throwable. It unwraps the GenericException in which that of a generic call comes.
func ExceptionOf(thrown hessian.Value) *Exception {
	text := func(of hessian.Value, field string) string { return hessian.Text(hessian.Field(of, field)) }
	if class := text(thrown, "exceptionClass"); class != "" {
		return &Exception{Class: class, Message: text(thrown, "exceptionMessage")}
	}
	e := &Exception{Message: text(thrown, "detailMessage")}
	if object, ok := thrown.(*hessian.Object); ok {
		e.Class = object.Class
		e.Fields = ownFields(object)
	}
	// A class with this field nearly always has a getMessage that returns it.
	e.Message = cmp.Or(text(thrown, "message"), e.Message)
	if stack, ok := hessian.Field(thrown, "stackTrace").(*hessian.List); ok {
		for _, frame := range stack.Items {
			if class := text(frame, "declaringClass"); !isJDK(class) {
				e.ThrownIn = class + "." + text(frame, "methodName")
				break
			}
		}
	}
	return e
}

func ownFields(thrown *hessian.Object) (fields []hessian.Entry) {
	for i, name := range thrown.Names {
		if !isJDK(thrown.Class) && !slices.Contains([]string{"detailMessage", "message", "cause", "stackTrace", "suppressedExceptions"}, name) {
			fields = append(fields, hessian.Entry{Key: hessian.String(name), Value: thrown.Values[i]})
		}
	}
	return fields
}

var (
	firstLineOfTrace = regexp.MustCompile(`^((?:[\w$]+\.)+[\w$]+)(?:: (.*))?$`)
	// unsentException matches the report of a provider that cannot write what a typed call threw.
	unsentException = regexp.MustCompile(`(?s)^Failed to send response: Response \[[^\[]*result=\w+ \[(?:value|result)=null, exception=((?:[\w$]+\.)+[\w$]+)(?:: (.*?))?\]\], cause: `)
)

// Exception reads the stack trace in Text, which is how a provider reports an exception that it
// does not send as an object. It returns nil if Text is something else.
func (e *StatusError) Exception() *Exception {
	if parts := unsentException.FindStringSubmatch(e.Text); parts != nil {
		return &Exception{Class: parts[1], Message: parts[2]}
	}
	first, stack, _ := strings.Cut(strings.ReplaceAll(e.Text, "\r\n", "\n"), "\n")
	parts := firstLineOfTrace.FindStringSubmatch(first)
	if parts == nil {
		return nil
	}
	// The message of a GenericException is the trace of what the method threw.
	if strings.HasSuffix(parts[1], ".rpc.service.GenericException") {
		if inner := firstLineOfTrace.FindStringSubmatch(parts[2]); inner != nil {
			return &Exception{Class: inner[1], Message: inner[2]}
		}
	}
	thrown := &Exception{Class: parts[1], Message: parts[2]}
	for line := range strings.Lines(stack) {
		if frame, ok := strings.CutPrefix(line, "\tat "); ok && !isJDK(frame) {
			thrown.ThrownIn, _, _ = strings.Cut(frame, "(")
			break
		}
	}
	return thrown
}

func isJDK(class string) bool {
	top, _, _ := strings.Cut(class, ".")
	return top == "java" || top == "jdk" || top == "sun"
}

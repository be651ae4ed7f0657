package dubbowire

import (
	"fmt"
	"regexp"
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
	}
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

var firstLineOfTrace = regexp.MustCompile(`^((?:[\w$]+\.)+[\w$]+)(?:: (.*))?$`)

// Exception reads the stack trace in Text, which is how a provider reports an exception from
// outside the method. It returns nil if Text is something else.
func (e *StatusError) Exception() *Exception {
	first, stack, _ := strings.Cut(strings.ReplaceAll(e.Text, "\r\n", "\n"), "\n")
	parts := firstLineOfTrace.FindStringSubmatch(first)
	if parts == nil {
		return nil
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

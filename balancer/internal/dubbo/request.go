// Package dubbo turns a POST with JSON into a generic call of a Dubbo
// provider, and the reply into JSON. It speaks dubbo:// and Triple, both with Hessian 2
// inside, so that a value means the same on either.
//
//	translator.go  which requests are calls, and providers.go which providers can take one
//	request.go     the call as the client asked for it, with parse_json.go
//	fit*.go        its arguments, checked against the parameters' types
//	call.go        the call to one provider, and the response that its reply makes, with write_json.go
//	conn.go        a dubbo:// connection, and stream.go one call on it
//	triple.go      one call on an HTTP/2 stream
package dubbo

import (
	"fmt"
	"slices"
	"strings"

	"github.com/zksidecar/zksidecar/balancer/internal/proxyerr"
	"github.com/zksidecar/zksidecar/base/dubbowire"
	"github.com/zksidecar/zksidecar/base/hessian"
	"github.com/zksidecar/zksidecar/registry"
)

// TypesHeader names the types of the parameters, with commas between them.
const TypesHeader = "X-Dubbo-Types"

// MaxBody is the most JSON that a request may have.
const MaxBody = dubbowire.MaxBody

// badCall says that a call is wrong, so that no provider would take it.
func badCall(format string, args ...any) error {
	return proxyerr.New(proxyerr.BadRequest, format, args...)
}

// errTooLarge is for a body past MaxBody, and for a call that is past it in Hessian.
var errTooLarge = proxyerr.New(proxyerr.TooLarge, "the call exceeds %d MiB", MaxBody>>20)

// Request is a call before a provider has been chosen. Its errors are all *proxyerr.Error.
type Request struct {
	method    string
	types     []string // nil unless the client has named them
	arguments []hessian.Value
}

// ParseRequest reads a body. types is the value of TypesHeader, or empty.
func ParseRequest(method, types string, body []byte) (*Request, error) {
	arguments, err := parseArguments(body)
	if err != nil {
		return nil, err
	}
	r := &Request{method: method, arguments: arguments}
	if types == "" {
		return r, nil
	}
	r.types = splitTypes(types)
	if i := slices.IndexFunc(r.types, func(name string) bool { return !typePattern.MatchString(name) }); i >= 0 {
		return nil, badCall("%s has %.100q, which is no Java type such as long or java.lang.String", TypesHeader, r.types[i])
	}
	if len(r.types) != len(arguments) {
		return nil, badCall("%s names %d types, and the body has %d arguments", TypesHeader, len(r.types), len(arguments))
	}
	return r, nil
}

// To makes the call of one provider of a service. definition may be nil.
func (r *Request) To(service string, provider *registry.Instance, definition *registry.Definition) (*Call, error) {
	if definition == nil {
		definition = new(registry.Definition)
	}
	types, overloaded, err := r.signature(definition.Methods[r.method])
	if err != nil {
		return nil, err
	}
	if provider.NeedsTypes && len(types) != len(r.arguments) {
		return nil, badCall("Dubbo 2.7.6 to 2.7.8 need the parameters' types; name them in %s", TypesHeader)
	}
	arguments := slices.Clone(r.arguments)
	for i, name := range types {
		var wrong *misfit
		arguments[i], wrong = fit(arguments[i], name, definition.Classes)
		if wrong != nil {
			return nil, badCall("argument %d%s %s", i+1, wrong.place(), wrong.problem)
		}
	}
	// The provider finds a method that is not overloaded by its name. That works also where
	// the definition has a type variable, or comes from another release of the application.
	var classes []string
	if overloaded || provider.NeedsTypes {
		classes = make([]string, len(types))
		for i, name := range types {
			classes[i] = binaryName(name)
		}
	}
	call := dubbowire.Call{
		Path: service, Group: provider.Group, Version: provider.Version, Token: provider.Token.Reveal(),
		Method: r.method, Arguments: arguments,
	}
	if provider.Path != "" {
		call.Path = provider.Path
	}
	return &Call{generic: call.Generic(classes)}, nil
}

// signature chooses among a method's overloads. It returns no types if nothing gives them.
func (r *Request) signature(overloads [][]string) (types []string, overloaded bool, err error) {
	var fitting [][]string
	for _, overload := range overloads {
		if len(overload) == len(r.arguments) && (r.types == nil || slices.EqualFunc(overload, r.types, isSameClass)) {
			fitting = append(fitting, overload)
		}
	}
	switch {
	case len(fitting) == 1:
		return fitting[0], len(overloads) > 1, nil
	case r.types != nil || len(overloads) == 0:
		return r.types, r.types != nil, nil
	case len(fitting) == 0:
		return nil, false, badCall("the body has %d arguments, and the method is %s", len(r.arguments), r.describe(overloads))
	default:
		return nil, false, badCall("name the parameters' types in %s, to choose %s", TypesHeader, r.describe(fitting))
	}
}

func (r *Request) describe(overloads [][]string) string {
	signatures := make([]string, len(overloads))
	for i, types := range overloads {
		signatures[i] = fmt.Sprintf("%q", r.method+"("+strings.Join(types, ", ")+")")
	}
	slices.Sort(signatures)
	return strings.Join(signatures, " or ")
}

package dubbo

import (
	"cmp"
	"slices"

	"github.com/zksidecar/zksidecar/base/dubbowire"
	"github.com/zksidecar/zksidecar/base/hessian"
	"github.com/zksidecar/zksidecar/registry"
)

// to makes the call of one provider of a service, or the probe that must come before it.
//
// A call is typed, generic with the result by fields, or generic with the result by getters. The
// comments in fit.go, result_form.go and probe.go say what each form loses.
func (r *Request) to(service string, provider *registry.Instance, s *schema) (*Call, error) {
	sig, err := r.signature(s)
	if err != nil {
		return nil, err
	}
	contents := &resultContents{formMatters: true}
	call := &Call{schema: s, wire: dubbowire.Call{
		Interface: service, Path: provider.Path, Group: provider.Group, Version: provider.Version, Token: provider.Token.Reveal(), Method: r.method,
	}}
	if sig.method != nil {
		contents, call.result = sig.contents(), sig.result
	}
	if contents.unsupported != "" {
		return nil, badCall("the method's result has the type %.200q, which JSON cannot carry exactly", contents.unsupported)
	}

	found := s.findings.of(provider)
	if sig.method == nil && sig.types == nil && len(r.arguments) > 0 && tellsSignature(provider, r.method) {
		method := methodKey{service, provider.Group, provider.Version, r.method, len(r.arguments)}
		types, isProbed := found.signatureOf(method)
		if !isProbed {
			return call.asProbe(r.nextProbe(question{method: method}, found), provider), nil
		}
		sig.types, sig.isProbed = withoutVariables(types, r.arguments), true
	}
	f := fitter{schema: s, provider: &provider.DubboExport, findings: found, insistsOnDirect: r.form == dubbowire.ByFields, constantFailed: r.lacksConstant == found}
	f.typesAreProbed = sig.isProbed
	direct, converted := f.fitArguments(r.arguments, sig.types)
	if unprobed := cmp.Or(f.unprobed, question{class: contents.classWith(notProbed, found)}); unprobed.class != nil {
		return call.asProbe(r.nextProbe(unprobed, found), provider), nil
	}
	call.form = cmp.Or(r.form, contents.form(found))

	// Only a typed call gets the fields of an exception, so it is made wherever it changes nothing else.
	// But Triple tells nothing of an exception that it cannot write, so there the caller must ask.
	changesNothing := (call.form == dubbowire.ByFields || !contents.formMatters) && !f.usesSetters && provider.Protocol == registry.Dubbo
	wantsTyped := r.form == dubbowire.ByFields || changesNothing
	canBeTyped := sig.method != nil && direct.err == nil && r.form != dubbowire.ByGetters
	switch {
	case canBeTyped && (wantsTyped || converted.err != nil):
		call.isTyped, call.form = true, dubbowire.ByFields
		call.wire.Types, call.wire.Arguments = namesOf(sig.parameters, (*javaType).className), direct.values
		return call, nil
	case converted.err != nil:
		return nil, converted.err
	}
	classes := sig.classesToName(provider, s)
	if provider.NeedsTypes && len(classes) != len(r.arguments) {
		return nil, badCall("Dubbo 2.7.6 to 2.7.8 need the parameters' types; name them in %s", TypesHeader)
	}
	if r.form == "" {
		call.hidden = &hiddenRecords{request: r, provider: provider, findings: found}
	}
	call.wire.Arguments = converted.values
	call.wire = call.wire.Generic(classes, call.form)
	return call, nil
}

// arguments are those of a call in one form, or the reason why one cannot have it.
type arguments struct {
	values []hessian.Value
	err    error
}

func (a *arguments) add(f form) {
	if f.problem != nil && a.err == nil {
		a.err = f.problem.refusal(len(a.values))
	}
	a.values = append(a.values, f.value)
}

func (f *fitter) fitArguments(values []hessian.Value, types []*javaType) (direct, converted arguments) {
	for i, v := range values {
		var t *javaType
		if types != nil {
			t = types[i]
		}
		both := f.fit(v, t)
		direct.add(both.direct)
		converted.add(both.converted)
	}
	return direct, converted
}

// classesToName returns nil if the provider is to find the method by its name alone. That works also
// where the definition comes from another release of the application.
func (sig signature) classesToName(provider *registry.Instance, s *schema) []string {
	switch {
	case sig.method != nil && (sig.isOverloaded || provider.NeedsTypes):
		return namesOf(sig.parameters, (*javaType).String)
	case sig.method != nil, sig.isProbed, sig.types == nil && !provider.NeedsTypes:
		return nil
	case s != noSchema && slices.ContainsFunc(sig.types, func(t *javaType) bool { return !s.mayLoad(t) }):
		return nil // the provider would load them
	default:
		return namesOf(sig.types, (*javaType).String)
	}
}

//go:build ruleguard

// Package gorules has the project's own lint rules, which golangci-lint runs through gocritic's ruleguard.
package gorules

import "github.com/quasilyte/go-ruleguard/dsl"

// oneStepOnALine refuses a change of state in the header of an if or a switch, where a reader expects only a condition.
func oneStepOnALine(m dsl.Matcher) {
	// These are all the simple statements but :=. A final semicolon makes a pattern a statement, so that it matches no condition.
	m.Match(
		`$*_ = $*_`, `$_++`, `$_--`, `$_ <- $_`, `$_($*_);`, `<-$_;`,
		`$_ += $_`, `$_ -= $_`, `$_ *= $_`, `$_ /= $_`, `$_ %= $_`,
		`$_ &= $_`, `$_ |= $_`, `$_ ^= $_`, `$_ &^= $_`, `$_ <<= $_`, `$_ >>= $_`,
	).
		Where(m["$$"].Node.Parent().Is("IfStmt") || m["$$"].Node.Parent().Is("SwitchStmt") || m["$$"].Node.Parent().Is("TypeSwitchStmt")).
		Report(`put this statement on its own line: before the semicolon, only declare the value to be tested, with :=`)
}

// Package diag describes what is wrong with a project: what, where, and how to fix it.
//
// If a config or its files are at fault, the error of [generate.Generator] and of [render.Path] is a [List] of every
// problem. Get it with errors.As.
//
// [generate.Generator]: https://pkg.go.dev/github.com/fission-krm/fission-krm/pkg/generate#Generator
// [render.Path]: https://pkg.go.dev/github.com/fission-krm/fission-krm/pkg/render#Path
package diag

import "github.com/fission-krm/fission-krm/internal/support/diag"

type (
	// List holds diagnostics in the order found, each once. It is an error.
	List = diag.List
	// Diagnostic is one problem. It has a Severity, a Position, a Message and a Kind.
	Diagnostic = diag.Diagnostic
	// Position says where a problem is, by File, Line and Field. Any part may be unknown.
	Position = diag.Position
	// Severity ranks a diagnostic. Only Error stops a render.
	Severity = diag.Severity
	// Kind tells a program what a diagnostic is about, since messages may be reworded. Most have none.
	Kind = diag.Kind
)

// The severities, which are those of the KRM function protocol.
const (
	Error   = diag.Error
	Warning = diag.Warning
	Info    = diag.Info
)

// OverLimit is the Kind of the error of a render that has passed one of its limits.
const OverLimit = diag.OverLimit

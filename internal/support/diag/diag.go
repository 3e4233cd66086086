// Package diag describes what is wrong with a user's input: what, where, and
// how to fix it. Problems are collected as data, so that all of them are
// reported at once and each host can print them its own way.
package diag

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Severity ranks a diagnostic. The values are those of the KRM function protocol.
type Severity string

// Only Error stops a render.
const (
	Error   Severity = "error"
	Warning Severity = "warning"
	Info    Severity = "info"
)

// Position says where a problem is. Any part may be unknown.
type Position struct {
	// File is slash-separated and relative, so that messages are the same on every machine.
	File string
	Line int
	// Field is a path such as spec.functions[0].maxScale.
	Field string
}

func (p Position) String() string {
	where := p.File
	if where != "" && p.Line > 0 {
		where += ":" + strconv.Itoa(p.Line)
	}
	if where != "" && p.Field != "" {
		where += ": "
	}
	return where + p.Field
}

// Diagnostic is one problem.
type Diagnostic struct {
	Severity Severity
	Position Position
	Message  string
	Kind     Kind
}

// Kind tells a program what a diagnostic is about, since messages may be reworded. Most have none.
type Kind string

// The kinds.
const (
	// NoTrigger is the hint that no trigger names a hashed Function.
	NoTrigger Kind = "NoTrigger"
	// NoRelease is the error for an overlay that is not declared, or whose lock has not been written.
	NoRelease Kind = "NoRelease"
	// NotAsVerified is the error for an overlay that would build or run a verified release in another way.
	NotAsVerified Kind = "NotAsVerified"
	// OverLimit is the error of a render that has passed one of its limits.
	OverLimit Kind = "OverLimit"
)

// String gives the position and the message, without the severity.
func (d Diagnostic) String() string {
	if where := d.Position.String(); where != "" {
		return where + ": " + d.Message
	}
	return d.Message
}

// List holds diagnostics in the order found, each once. It is an error, so a
// caller that wants the parts can get them back with errors.As.
type List []Diagnostic

// Errorf adds an error.
func (l *List) Errorf(at Position, format string, args ...any) {
	l.Add(Diagnostic{Severity: Error, Position: at, Message: fmt.Sprintf(format, args...)})
}

// Warnf adds a warning.
func (l *List) Warnf(at Position, format string, args ...any) {
	l.Add(Diagnostic{Severity: Warning, Position: at, Message: fmt.Sprintf(format, args...)})
}

// Add adds the diagnostics that the list does not have yet.
func (l *List) Add(ds ...Diagnostic) {
	seen := map[Diagnostic]bool{}
	*l = slices.DeleteFunc(slices.Concat(*l, ds), func(d Diagnostic) bool {
		repeated := seen[d]
		seen[d] = true
		return repeated
	})
}

// AddError adds err, one diagnostic for each error joined in it. Those that
// have no position of their own get at. A nil err adds nothing.
func (l *List) AddError(at Position, err error) {
	var list List
	var joined interface{ Unwrap() []error }
	switch {
	case err == nil:
	case errors.As(err, &joined):
		for _, part := range joined.Unwrap() {
			l.AddError(at, part)
		}
	case errors.As(err, &list):
		l.Add(list...)
	default:
		l.Add(Diagnostic{Severity: Error, Position: at, Message: err.Error()})
	}
}

// Err returns the errors and then the warnings, or nil if there is no error.
func (l List) Err() error {
	only := func(severity Severity) List {
		return slices.DeleteFunc(slices.Clone(l), func(d Diagnostic) bool { return d.Severity != severity })
	}
	if errs := only(Error); len(errs) > 0 {
		return append(errs, only(Warning)...)
	}
	return nil
}

// Error gives one diagnostic a line.
func (l List) Error() string {
	lines := make([]string, len(l))
	for i, d := range l {
		lines[i] = string(d.Severity) + ": " + d.String()
	}
	return strings.Join(lines, "\n")
}

// Package problems collects diagnostics in linear time, where adding to a diag.List searches it.
package problems

import (
	"fmt"

	"github.com/fission-krm/fission-krm/pkg/diag"
)

// Collector holds diagnostics in the order found, each once. The zero value is ready.
type Collector struct {
	list diag.List
	seen map[diag.Diagnostic]bool
}

// Add adds the diagnostics that are new.
func (c *Collector) Add(diagnostics ...diag.Diagnostic) {
	if c.seen == nil {
		c.seen = map[diag.Diagnostic]bool{}
	}
	for _, d := range diagnostics {
		if !c.seen[d] {
			c.seen[d], c.list = true, append(c.list, d)
		}
	}
}

// Errorf adds an error.
func (c *Collector) Errorf(at diag.Position, format string, args ...any) {
	c.Add(diag.Diagnostic{Severity: diag.Error, Position: at, Message: fmt.Sprintf(format, args...)})
}

// Warnf adds a warning.
func (c *Collector) Warnf(at diag.Position, format string, args ...any) {
	c.Add(diag.Diagnostic{Severity: diag.Warning, Position: at, Message: fmt.Sprintf(format, args...)})
}

// Hintf adds a hint, whose kind may be empty.
func (c *Collector) Hintf(kind diag.Kind, at diag.Position, format string, args ...any) {
	c.Add(diag.Diagnostic{Severity: diag.Info, Kind: kind, Position: at, Message: fmt.Sprintf(format, args...)})
}

// AddError is diag.List.AddError.
func (c *Collector) AddError(at diag.Position, err error) {
	var parts diag.List
	parts.AddError(at, err)
	c.Add(parts...)
}

// List returns all that was added.
func (c *Collector) List() diag.List { return c.list }

// Err is diag.List.Err.
func (c *Collector) Err() error { return c.list.Err() }

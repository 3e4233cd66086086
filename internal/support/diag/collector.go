package diag

import "fmt"

// Collector holds diagnostics in the order found, each once. Adding to it takes constant time, where
// adding to a List searches it. The zero value is ready.
type Collector struct {
	list List
	seen map[Diagnostic]bool
}

// Add adds the diagnostics that are new.
func (c *Collector) Add(diagnostics ...Diagnostic) {
	if c.seen == nil {
		c.seen = map[Diagnostic]bool{}
	}
	for _, d := range diagnostics {
		if !c.seen[d] {
			c.seen[d], c.list = true, append(c.list, d)
		}
	}
}

// Errorf adds an error.
func (c *Collector) Errorf(at Position, format string, args ...any) {
	c.Add(Diagnostic{Severity: Error, Position: at, Message: fmt.Sprintf(format, args...)})
}

// Warnf adds a warning.
func (c *Collector) Warnf(at Position, format string, args ...any) {
	c.Add(Diagnostic{Severity: Warning, Position: at, Message: fmt.Sprintf(format, args...)})
}

// Hintf adds a hint, whose kind may be empty.
func (c *Collector) Hintf(kind Kind, at Position, format string, args ...any) {
	c.Add(Diagnostic{Severity: Info, Kind: kind, Position: at, Message: fmt.Sprintf(format, args...)})
}

// AddError is List.AddError.
func (c *Collector) AddError(at Position, err error) {
	var parts List
	parts.AddError(at, err)
	c.Add(parts...)
}

// List returns all that was added.
func (c *Collector) List() List { return c.list }

// Err is List.Err.
func (c *Collector) Err() error { return c.list.Err() }

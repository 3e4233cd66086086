// Package budget counts what one render uses, and says when that is too much.
//
// Memory is estimated from what the render holds, and not measured, so that the
// same input is refused or accepted on every machine, whatever else the process does.
package budget

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/fission-krm/fission-krm/internal/support/text"
)

// What one thing takes of memory, with the copies that a render makes of it.
const (
	PerValue       = 900
	PerFile        = 900
	PerLiteralByte = 5
)

// ErrExceeded is wrapped by every error of a Budget.
var ErrExceeded = errors.New("split the project into several that are rendered apart")

// Limits bound a render. Past one, it fails with a diagnostic of the kind diag.OverLimit. Zero means the default.
type Limits struct {
	// Objects is how many may be generated. The default is 20,000.
	Objects int
	// Bytes is how much source may be read. The default is 64 GiB.
	Bytes int64
	// Memory is in bytes, and is estimated from the YAML, files and inline archives. The default is 1 GiB.
	Memory int64
}

// Budget is safe for concurrent use. The nil Budget allows everything.
type Budget struct {
	limits                 Limits
	objects, bytes, memory atomic.Int64
}

type contextKey struct{}

// Start returns a context with a new Budget. A limit that is zero gets its default.
func Start(ctx context.Context, l Limits) context.Context {
	l = Limits{cmp.Or(l.Objects, 20_000), cmp.Or(l.Bytes, 64<<30), cmp.Or(l.Memory, 1<<30)}
	return context.WithValue(ctx, contextKey{}, &Budget{limits: l})
}

// From returns the Budget of a context, or nil.
func From(ctx context.Context) *Budget {
	b, _ := ctx.Value(contextKey{}).(*Budget)
	return b
}

// Spend counts an amount, and returns Err.
func (b *Budget) Spend(amount Limits) error {
	if b != nil {
		b.objects.Add(int64(amount.Objects))
		b.bytes.Add(amount.Bytes)
		b.memory.Add(amount.Memory)
	}
	return b.Err()
}

// SpendValues counts the memory of so many YAML values, and returns Err.
func (b *Budget) SpendValues(n int) error { return b.Spend(Limits{Memory: int64(n) * PerValue}) }

// Err says which limit has been passed, if any.
func (b *Budget) Err() error {
	switch {
	case b == nil:
	case b.objects.Load() > int64(b.limits.Objects):
		return fmt.Errorf("the render has more than %d objects; %w", b.limits.Objects, ErrExceeded)
	case b.bytes.Load() > b.limits.Bytes:
		return fmt.Errorf("the render reads more than %s of source; %w", text.Size(b.limits.Bytes), ErrExceeded)
	case b.memory.Load() > b.limits.Memory:
		return fmt.Errorf("the render needs more than %s of memory for its YAML, files and inline archives; "+
			"deliver archives by URL, or %w", text.Size(b.limits.Memory), ErrExceeded)
	}
	return nil
}

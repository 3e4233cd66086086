package transform

import (
	"context"

	"github.com/fission-krm/fission-krm/internal/model"
	"github.com/fission-krm/fission-krm/pkg/diag"
	"github.com/fission-krm/fission-krm/pkg/fission"
)

// Validate reports what Fission would refuse or ignore.
type Validate struct{}

// Apply implements model.Step.
func (Validate) Apply(_ context.Context, s *model.Set) error {
	positions := make(map[fission.Object]diag.Position, len(s.All))
	for _, o := range s.All {
		positions[o.Object] = o.At
	}
	validator := fission.Validator{Version: s.Version, Position: func(o fission.Object) diag.Position {
		return positions[o]
	}}
	s.Problems.Add(validator.Validate(s.Output())...)
	return nil
}

package finish

import (
	"context"

	"github.com/fission-krm/fission-krm/internal/checks"
	"github.com/fission-krm/fission-krm/internal/diag"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/node"
	"github.com/fission-krm/fission-krm/internal/pipeline/model"
)

// Validate reports what Fission would refuse or ignore.
type Validate struct{}

// Apply implements model.Step.
func (Validate) Apply(_ context.Context, s *model.Set) error {
	positions := make(map[fission.Object]diag.Position, len(s.All))
	objects := s.Output()
	for _, o := range s.All {
		positions[o.Object] = o.At
		if o.External && !o.Dropped {
			objects = append(objects, o.Object)
		}
	}
	validator := fission.Validator{Version: s.Version, Position: func(o fission.Object) diag.Position {
		return positions[o]
	}}
	s.Problems.Add(validator.Validate(objects)...)
	for _, fn := range s.OfKind(fission.Function) {
		check, _ := checks.Own(fn.Object) // the check itself reports one that is damaged
		env, _ := s.Follow(fn, fission.Environment)
		if check != nil && env != nil {
			if why := check.WhyUnreachable(node.Text(env.Spec(), "runtime", "image")); why != "" {
				s.Problems.Errorf(fn.At, "%s: check: %s", fn, why)
			}
		}
	}
	return nil
}

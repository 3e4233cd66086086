package finish

import (
	"context"

	"github.com/fission-krm/fission-krm/internal/engine/api"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/fission/runtimes"
	"github.com/fission-krm/fission-krm/internal/render/pipeline/model"
	"github.com/fission-krm/fission-krm/internal/support/diag"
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
	validateChecks(s)
	validateStreams(s)
	return nil
}

// validateChecks reports each `check` that would never reach its function's code.
func validateChecks(s *model.Set) {
	triggers := map[*model.Object][]fission.Object{}
	for _, trigger := range s.OfKind(fission.HTTPTrigger) {
		for _, fn := range s.Targets(trigger) {
			triggers[fn] = append(triggers[fn], trigger.Object)
		}
	}
	for _, fn := range s.OfKind(fission.Function) {
		checks, _ := api.ChecksOf(fn.Object) // the check itself reports one that is damaged
		env, _ := s.Follow(fn, fission.Environment)
		if env == nil {
			continue
		}
		for _, check := range checks {
			if why := runtimes.Of(env.Runtime()).WhyUnreachable(check.AsDelivered(triggers[fn]).Path); why != "" {
				s.Problems.Errorf(fn.At, "%s: check: %s", fn, why)
			}
		}
	}
}

// validateStreams reports each function whose every release would read a stream from its start.
func validateStreams(s *model.Set) {
	for _, trigger := range s.OfKind(fission.QueueTrigger) {
		for _, fn := range s.Targets(trigger) {
			if trigger.ReplaysOnRestart() && fn.Kind() == fission.Function && fn.IsHashed() {
				s.Problems.Errorf(fn.At, "%s has the Kinesis trigger %s, whose connector would read the whole stream "+
					"again for each new name; give the function `naming: stable`", fn, trigger.Name())
			}
		}
	}
}

// ValidateRollouts reports those of stored output that a kustomization has changed only in part.
type ValidateRollouts struct{}

// Apply implements model.Step.
func (ValidateRollouts) Apply(_ context.Context, s *model.Set) error {
	for _, o := range s.OfKind(fission.Rollout) {
		r, err := api.Decode(o.Object)
		if err == nil {
			err = r.Validate()
		}
		if err == nil && s.Get(r.DeclaredEnvironment()) != nil {
			err = r.Spec.CheckRunsOn(s.Get(r.DeclaredEnvironment()).Object)
		}
		if err != nil {
			s.Problems.Errorf(o.At, "%s: %v", o, err)
		}
	}
	return nil
}

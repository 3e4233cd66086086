package transform

import (
	"context"
	"slices"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/render/pipeline/model"
)

// Disable drops what an overlay has turned off, what refers to that, and the Packages that nothing else uses.
type Disable struct {
	// MayDropInput is false where the input is files, which the host would delete.
	MayDropInput bool
}

// Apply implements model.Step.
func (d Disable) Apply(_ context.Context, s *model.Set) error {
	off := map[*model.Object]bool{}
	for _, o := range s.All {
		if o.Enabled != nil && !*o.Enabled && !o.Dropped {
			off[o] = true
		}
	}
	if len(off) == 0 {
		return nil
	}
	isOff := func(o *model.Object) bool { return off[o] }
	for _, o := range slices.Concat(s.OfKind(fission.TriggerKinds()...), s.OfKind(fission.CanaryConfig)) {
		targets := s.Targets(o)
		if off[o] || !slices.ContainsFunc(targets, isOff) {
			continue
		}
		off[o] = true
		isOn := func(target *model.Object) bool { return target.Kind() == fission.Function && !off[target] }
		i := slices.IndexFunc(targets, isOn)
		if i >= 0 && o.Kind().IsTrigger() {
			s.Problems.Errorf(o.At, "%s splits its requests between %s and a function that is turned off; "+
				"turn the trigger off too, or change its functionref", o, targets[i])
		}
	}
	used := map[*model.Object]bool{}
	for _, fn := range s.OfKind(fission.Function) {
		if pkg, _ := s.Follow(fn, fission.Package); pkg != nil {
			used[pkg] = used[pkg] || !off[fn]
			off[pkg] = !used[pkg]
		}
	}
	d.drop(s, off)
	return nil
}

func (d Disable) drop(s *model.Set, off map[*model.Object]bool) {
	for _, o := range s.All {
		o.Dropped = o.Dropped || off[o]
		if off[o] && o.IsInput() && !d.MayDropInput {
			s.Problems.Errorf(o.At, "%s is turned off by the overlay, and leaving it out would delete its file; "+
				"remove the file yourself, or declare it in the config", o)
		}
	}
	if len(s.Output()) == 0 {
		s.Problems.Errorf(s.All[0].At, "the overlay turns everything off, and a deployer would prune all that was; "+
			"to remove the project, run `fission-krm delete`")
	}
}

package transform

import (
	"context"
	"slices"
	"strings"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/render/config"
	"github.com/fission-krm/fission-krm/internal/render/pipeline/model"
	"github.com/fission-krm/fission-krm/internal/support/node"
)

// Split divides the requests of each route between a function's previous release and its canary.
type Split struct{}

// Apply implements model.Step.
func (Split) Apply(_ context.Context, s *model.Set) error {
	canaries := map[*model.Object]*model.Object{}
	for _, canary := range s.OfKind(fission.Function) {
		if canary.Weight == 0 {
			continue
		}
		previous := s.Find(canary, fission.Function, "", canary.Logical)
		if previous == nil { // a new function, which only new routes lead to
			continue
		}
		canaries[previous] = canary
		if previous.Naming != config.Hashed || canary.Naming != config.Hashed {
			s.Problems.Errorf(canary.At, "%s has a stable name, so two releases of it cannot run side by side; "+
				"promote "+
				"it with `naming: hashed` and no weight first, or name only the other functions with --only", canary)
		}
	}
	for _, trigger := range s.OfKind(fission.HTTPTrigger) {
		for _, previous := range s.Targets(trigger) {
			canary := canaries[previous]
			switch {
			case canary == nil:
			case trigger.IsInput():
				s.Problems.Warnf(trigger.At, "%s is hand-written, so it is not split, and stays on the previous "+
					"release of %s; to split it, declare it in the config", trigger, previous)
			case node.Get(trigger.Spec(), "functionref", "functionweights") != nil:
				s.Problems.Errorf(trigger.At, "%s has weights of its own, so %s cannot have a canary; "+
					"promote it without a weight", trigger, previous)
			default:
				weights := node.Map(node.F(previous.LockName(), node.Int(100-canary.Weight)),
					node.F(canary.LockName(), node.Int(canary.Weight)))
				node.Set(trigger.Spec(), functionReference("function-weights", "", weights), "functionref")
			}
		}
	}
	return nil
}

// functionReference has a name even if that is empty, since the CRD requires the key.
func functionReference(kind, name string, weights *node.Node) *node.Node {
	return node.Map(node.S("type", kind), node.S("name", name), node.F("functionweights", weights))
}

// MergeEqualVariants drops each variant that has got the same hashed name as another of its kind. So a function whose
// canary would run the same pods is not split. The triggers that stay split are marked.
type MergeEqualVariants struct{}

// Apply implements model.Step.
func (MergeEqualVariants) Apply(_ context.Context, s *model.Set) error {
	for _, o := range s.OfKind(fission.Environment, fission.Package, fission.Function) {
		if o.Variant == "" {
			continue
		}
		s.Alias(o, o.Name())
		for _, other := range s.Named(o.Kind(), o.Name()) {
			if other != o && !other.Dropped && other.Name() == o.Name() && other.Namespace() == o.Namespace() {
				o.Dropped = true
				s.Alias(other, o.LockName())
			}
		}
	}
	for _, trigger := range s.OfKind(fission.HTTPTrigger) {
		if node.Get(trigger.Spec(), "functionref", "functionweights") == nil {
			continue
		}
		functions := slices.DeleteFunc(s.Targets(trigger), func(o *model.Object) bool {
			return o.Kind() != fission.Function
		})
		switch {
		case len(functions) != 2:
		case functions[0] == functions[1] && trigger.Origin == model.FromLock:
			node.Set(trigger.Spec(), functionReference("name", functions[0].Name(), nil), "functionref")
		case functions[1].Weight > 0:
			trigger.SetAnnotation(fission.AnnotationCanary, functions[1].Annotation(fission.AnnotationHash))
		case trigger.Annotation(fission.AnnotationCanary) != "": // an earlier generator has split it
			markAgain(trigger, functions)
		}
	}
	return nil
}

// markAgain follows a canary that this generator may have renamed. Its trigger still has the old name.
func markAgain(trigger *model.Object, functions []*model.Object) {
	links := slices.DeleteFunc(trigger.Links(), func(link fission.Link) bool { return link.To != fission.Function })
	for i, link := range links {
		if i < len(functions) && strings.Contains(link.Name(), trigger.Annotation(fission.AnnotationCanary)) {
			trigger.SetAnnotation(fission.AnnotationCanary, functions[i].Annotation(fission.AnnotationHash))
			return
		}
	}
}

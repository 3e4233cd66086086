package transform

import (
	"context"
	"strings"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/render/pipeline/model"
	"github.com/fission-krm/fission-krm/internal/support/node"
	"github.com/fission-krm/fission-krm/internal/support/text"
)

// Restore undoes what earlier generators did to the input, so that this one starts
// from what they started from. Names need no undoing: the set knows the old ones.
type Restore struct{}

// Apply implements model.Step.
func (Restore) Apply(_ context.Context, s *model.Set) error {
	derived := map[*model.Object]bool{}
	for _, o := range s.All {
		if !o.IsInput() || !o.IsFission() || o.IsSettled {
			continue
		}
		restoreLinks(o)
		if o.Kind() == fission.Function {
			o.Owner = o.Generator()
			derived[restoreEnvironment(s, o)] = true
			derived[restoreConfigMaps(s, o)] = true
		}
	}
	for _, fn := range s.OfKind(fission.Function) {
		for _, stillUsed := range s.Targets(fn) {
			delete(derived, stillUsed)
		}
	}
	for _, o := range s.All {
		o.Dropped = o.Dropped || derived[o]
	}
	return nil
}

// restoreLinks leaves alone a reference that its author has changed since.
func restoreLinks(o *model.Object) {
	for _, entry := range text.SplitList(o.Annotation(model.AnnotationOriginalNames)) {
		written, original, _ := strings.Cut(entry, "=")
		for _, link := range o.Links() {
			if string(link.To)+"/"+link.Name() == written {
				link.Rename(original)
			}
		}
	}
}

// restoreEnvironment points fn back at the original of its Environment copy,
// and takes its variables along. It returns the copy, if the set has it.
func restoreEnvironment(s *model.Set, fn *model.Object) *model.Object {
	original := fn.Annotation(model.AnnotationEnvironment)
	link, ok := fn.Link(fission.Environment)
	if original == "" || !ok { // any variables are removals, which an overlay may yet give something to remove
		takeVariables(fn, nil)
		return nil
	}
	envCopy, _ := s.Follow(fn, fission.Environment)
	switch {
	case envCopy != nil && envCopy.IsEnvironmentCopy():
		if s.Find(fn, fission.Environment, link.Namespace(), original) == nil {
			return nil
		}
		fn.Owner = envCopy.Generator()
		takeVariables(fn, envCopy.RuntimeContainers(envCopy.Names()...))
	case envCopy != nil || !isHashOf(link.Name(), original):
		return nil // its author has chosen another Environment
	}
	link.Rename(original)
	return envCopy
}

func isHashOf(name, logical string) bool {
	return len(name) > fission.HashLength && name == fission.HashedName(logical, name[len(name)-fission.HashLength:])
}

// takeVariables reads the variables that a Function is noted to set. Those that the containers lack, it removes.
func takeVariables(o *model.Object, containers []*node.Node) {
	o.Variables, o.VariablesAt = model.Variables{}, o.At
	for _, name := range text.SplitList(o.Annotation(fission.AnnotationVariables)) {
		o.Variables[name] = model.FindVariable(containers, name)
	}
}

// restoreConfigMaps removes the ConfigMap that rolls fn, and returns it if the set has it.
func restoreConfigMaps(s *model.Set, fn *model.Object) (configMap *model.Object) {
	added := fn.Annotation(model.AnnotationRoll)
	if added == "" {
		return nil
	}
	node.DeleteItems(fn.Spec(), func(ref *node.Node) bool {
		found := s.Find(fn, fission.ConfigMap, "", node.Text(ref, "name"))
		if found != nil && found.IsHashed() {
			configMap = found
			return true
		}
		return node.Text(ref, "name") == added
	}, "configmaps")
	return configMap
}

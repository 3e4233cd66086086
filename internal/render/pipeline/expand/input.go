package expand

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/render/config"
	"github.com/fission-krm/fission-krm/internal/render/kustomize/kustomization"
	"github.com/fission-krm/fission-krm/internal/render/pipeline/model"
	"github.com/fission-krm/fission-krm/internal/support/diag"
	"github.com/fission-krm/fission-krm/internal/support/node"
)

// Input takes in the items that a host has sent.
type Input struct {
	Items []fission.Object
	// Locate, if set, says where an item is written.
	Locate func(fission.Object) diag.Position
	// Naming is the config's, if it has one.
	Naming config.Naming
}

// Apply implements model.Step.
func (in Input) Apply(_ context.Context, s *model.Set) error {
	for _, view := range in.Items {
		o := &model.Object{Object: view, Origin: model.FromManifest}
		if in.Locate != nil {
			o.At = in.Locate(view)
		}
		if o.IsFission() {
			// An edit through an alias would change every place that shares it.
			s.Problems.AddError(o.At, node.Flatten(o.Node))
		}
		if slices.Contains(fission.Kinds(), view.Kind()) && !node.IsMap(o.Spec()) { // every step counts on one
			s.Problems.Errorf(o.At, "%s: needs a spec", o)
			s.Incomplete = true
		}
		aliases := kustomization.List(view, kustomization.PreviousNames)
		o.Logical = cmp.Or(o.Annotation(fission.AnnotationName), slices.Concat(aliases, []string{o.Name()})[0])
		o.Base = fission.HashedName(o.Logical, o.Annotation(fission.AnnotationHash))
		findAffixes(o)
		if !o.IsEnvironmentCopy() { // a copy shares its logical name with its original
			aliases = append(aliases, o.Logical)
		}
		s.Add(o, append(aliases, o.Base)...)
		if o.Kind() == fission.Function {
			o.Naming = in.namingOf(o, s.Generator)
		}
	}
	return nil
}

// findAffixes works out what kustomize has put around the name.
func findAffixes(o *model.Object) {
	outward := kustomization.List(o.Object, kustomization.Prefixes)
	slices.Reverse(outward)
	o.Prefix = strings.Join(outward, "")
	o.Suffix = strings.Join(kustomization.List(o.Object, kustomization.Suffixes), "")
	if o.Prefix+o.Base+o.Suffix == o.Name() {
		return
	}
	o.Prefix, o.Suffix = o.Affixes()
}

// namingOf keeps a naming that another generator chose.
func (in Input) namingOf(o *model.Object, generator string) config.Naming {
	namedBy := o.Annotation(model.AnnotationNamedBy)
	switch {
	case o.IsHashed() && namedBy != generator:
		return config.Hashed
	case o.Generator() != "":
		return config.Stable
	}
	return cmp.Or(in.Naming, config.Stable)
}

// Reuse stands in for the other expansions where the input already holds what they would give.
// It reports the parts of a config that would need the source.
type Reuse struct {
	Config  *config.Config
	Overlay config.Overlay
}

// Apply implements model.Step.
func (r Reuse) Apply(_ context.Context, s *model.Set) error {
	const fix = "declare this in a config of its own, under `generators:`, or change the base with an overlay"
	spec := r.Config.Spec
	if !slices.ContainsFunc(s.All, func(o *model.Object) bool {
		return o.IsFission() && o.Generator() == s.Generator
	}) {
		for _, field := range []string{"environments", "packages", "functions", "specs", "defaults", "delivery"} {
			at := spec.Field(field).Position()
			if spec.Has(field) && at.File == r.Config.Position().File {
				s.Problems.Errorf(at, "a transformer cannot add to what its base has generated; %s", fix)
			}
		}
	} else { // This may be the very config that generated the input, of which a patch has deleted a part.
		for _, fn := range spec.Functions {
			if fn.Each == "" && len(s.Named(fission.Function, fn.Name)) == 0 {
				s.Problems.Warnf(fn.Position(), "%s is not among what was generated under this config's name, "+
					"and a transformer does not add it; unless a patch deletes it, %s", fn.Name, fix)
			}
		}
	}
	for _, field := range []string{"lock", "delivery", "specs"} {
		if r.Overlay.Has(field) {
			s.Problems.Errorf(r.Overlay.Field(field).Position(),
				"cannot change Packages that a base has already generated; "+
					"list this config under `generators:` in place of the base")
		}
	}
	return nil
}

// RequireObjects ends a run that has not got all its objects, or has none.
type RequireObjects struct{ At diag.Position }

// Apply implements model.Step.
func (r RequireObjects) Apply(_ context.Context, s *model.Set) error {
	if !slices.ContainsFunc(s.All, func(o *model.Object) bool { return !o.External }) && s.Problems.Err() == nil {
		s.Problems.Errorf(r.At, "there is nothing to generate, and a deployer would prune all that was; "+
			"declare functions, environments or specs")
	}
	if s.Incomplete {
		return s.Problems.Err()
	}
	return nil
}

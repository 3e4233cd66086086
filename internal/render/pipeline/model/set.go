// Package model is the set of objects that every step of a generator takes and changes.
package model

import (
	"cmp"
	"context"
	"slices"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/render/config"
	"github.com/fission-krm/fission-krm/internal/support/budget"
	"github.com/fission-krm/fission-krm/internal/support/diag"
	"github.com/fission-krm/fission-krm/internal/support/node"
)

// Step is one change to a Set. It adds what is wrong with the user's input to Problems and carries
// on, so that all is found at once. It returns an error only if no later step should run.
type Step interface {
	Apply(ctx context.Context, s *Set) error
}

// Steps is a Step of several.
type Steps []Step

// Apply implements Step.
func (steps Steps) Apply(ctx context.Context, s *Set) error {
	for _, step := range steps {
		if err := cmp.Or(step.Apply(ctx, s), ctx.Err()); err != nil {
			return err
		}
	}
	return nil
}

// Set is the objects of one generator. It finds each by any name that it has had: references are
// written with logical names, and under kustomize they keep an old name until the whole build ends.
type Set struct {
	// Generator is the name of the config, and Version its fissionVersion.
	Generator string
	Version   fission.Version

	All      []*Object
	Packages []Package
	Problems diag.Collector
	// Incomplete means that some objects could not be read, so further steps would only miss them.
	Incomplete bool
	// Published is as in secrets.Findings, for a run that only reads files.
	Published []string
	// EnvFiles holds those that have given a value.
	EnvFiles []config.Path
	// FromEnvFiles has the names of the variables that they set.
	FromEnvFiles map[string]bool

	named map[fission.ID][]*Object
}

// Add adds an object under its name, and under some more.
func (s *Set) Add(o *Object, aliases ...string) {
	o.kind = o.Object.Kind()
	s.All = append(s.All, o)
	s.Alias(o, append(aliases, o.Name())...)
}

// Alias lets an object be found under more names.
func (s *Set) Alias(o *Object, names ...string) {
	if s.named == nil {
		s.named = map[fission.ID][]*Object{}
	}
	for _, name := range names {
		if key := (fission.ID{Kind: o.Kind(), Name: name}); !slices.Contains(s.named[key], o) {
			s.named[key] = append(s.named[key], o)
		}
	}
}

// Named returns the objects that have or had a name, in any namespace, even if they are dropped.
func (s *Set) Named(kind fission.Kind, name string) []*Object {
	return s.named[fission.ID{Kind: kind, Name: name}]
}

// OfKind returns the objects of some kinds.
func (s *Set) OfKind(kinds ...fission.Kind) (matching []*Object) {
	for _, o := range s.All {
		if slices.Contains(kinds, o.Kind()) && !o.Dropped {
			matching = append(matching, o)
		}
	}
	return matching
}

// Unsettled is OfKind without the objects that keep their names.
func (s *Set) Unsettled(kind fission.Kind) []*Object {
	return slices.DeleteFunc(s.OfKind(kind), func(o *Object) bool { return o.IsSettled })
}

// Get returns the object that has an identity now, or nil. No namespace is the same as default.
func (s *Set) Get(id fission.ID) *Object {
	for _, o := range s.Named(id.Kind, id.Name) {
		if o.ID().OrInDefault() == id.OrInDefault() && !o.Dropped {
			return o
		}
	}
	return nil
}

// LogicalNames returns those of the objects of some kinds.
func (s *Set) LogicalNames(kinds ...fission.Kind) (names []string) {
	for _, o := range s.OfKind(kinds...) {
		names = append(names, o.Logical)
	}
	return names
}

// Find returns the object that from means by a name, or nil if the set has none.
// Of several, as when one base is included twice, it takes the closest relative.
func (s *Set) Find(from *Object, kind fission.Kind, namespace, name string) *Object {
	namespace = cmp.Or(namespace, from.Namespace())
	var best *Object
	bestScore := -1
	for _, o := range s.named[fission.ID{Kind: kind, Name: name}] {
		if o.Dropped || namespace != "" && o.Namespace() != "" && o.Namespace() != namespace {
			continue
		}
		score := 0
		for _, closer := range []bool{
			o.Prefix == from.Prefix && o.Suffix == from.Suffix, o.Generator() == from.Generator(), o.Name() == name,
		} {
			score *= 2
			if closer {
				score++
			}
		}
		if score > bestScore {
			best, bestScore = o, score
		}
	}
	return best
}

// Follow returns the Environment or Package that from names, and the name it uses.
func (s *Set) Follow(from *Object, kind fission.Kind) (*Object, string) {
	link, ok := from.Link(kind)
	if !ok {
		return nil, ""
	}
	return s.Find(from, kind, link.Namespace(), link.Name()), link.Name()
}

// Targets returns those of the set's objects that from refers to.
func (s *Set) Targets(from *Object) (targets []*Object) {
	for _, link := range from.Links() {
		target := s.Find(from, link.To, link.Namespace(), link.Name())
		if target != nil && !link.Self {
			targets = append(targets, target)
		}
	}
	return targets
}

// New returns an object of this generator, which is not in the set yet.
func (s *Set) New(apiVersion string, kind fission.Kind, name, namespace string, spec *node.Node) *Object {
	annotations := node.Map(node.S(fission.AnnotationGenerator, s.Generator), node.S(fission.AnnotationName, name))
	metadata := node.Map(node.S("name", name), node.S("namespace", namespace), node.F("annotations", annotations))
	return &Object{Logical: name, Base: name, kind: kind, Object: fission.Object{Node: node.Map(
		node.S("apiVersion", apiVersion), node.S("kind", string(kind)), node.F("metadata", metadata),
		node.F("spec", spec),
	)}}
}

// Declare adds a Fission object that is written at the given place.
func (s *Set) Declare(kind fission.Kind, name, namespace string, spec *node.Node, at diag.Position) *Object {
	o := s.New(fission.APIVersion, kind, name, namespace, spec)
	o.At = at
	s.Add(o)
	return o
}

// Output returns the input in its order, and then the new objects in the order to apply them.
func (s *Set) Output() []fission.Object {
	var input, made []fission.Object
	for _, o := range s.All {
		switch {
		case o.Dropped, o.External:
		case o.IsInput():
			input = append(input, o.Object)
		default:
			made = append(made, o.Object)
		}
	}
	return append(input, fission.Sorted(made)...)
}

// OutputBesideItsKind is Output, with each new object before the first of its kind in the input.
func (s *Set) OutputBesideItsKind() (output []fission.Object) {
	made := map[fission.Kind][]fission.Object{}
	all := slices.DeleteFunc(slices.Clone(s.All), func(o *Object) bool { return o.External })
	for _, o := range all {
		if !o.IsInput() && !o.Dropped {
			made[o.Kind()] = append(made[o.Kind()], o.Object)
		}
	}
	for _, o := range all {
		output = append(output, made[o.Kind()]...)
		delete(made, o.Kind())
		if o.IsInput() && !o.Dropped {
			output = append(output, o.Object)
		}
	}
	return output
}

// Weigh counts against the render's budget what objects have grown by. A step calls it wherever a little
// input can make much output, and returns its error, which also says if the render has been cancelled.
func Weigh(ctx context.Context, objects ...*Object) error {
	var grown budget.Limits
	for _, o := range objects {
		if o.weighed == 0 && !o.IsInput() {
			grown.Objects++
		}
		values := max(o.weighed, node.Count(o.Node)+5*len(o.Variables))
		grown.Memory, o.weighed = grown.Memory+int64(values-o.weighed)*budget.PerValue, values
	}
	return cmp.Or(ctx.Err(), budget.From(ctx).Spend(grown))
}

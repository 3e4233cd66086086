// Package fold puts each Function, with its triggers, into a FissionRollout. A deployer then only states what is
// wanted, and has nothing that serves in its inventory.
package fold

import (
	"fmt"
	"slices"

	"github.com/fission-krm/fission-krm/internal/engine/api"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/fission/deployer"
	"github.com/fission-krm/fission-krm/internal/render/kustomize/kustomization"
)

// Options say who takes the result.
type Options struct {
	// Deployer is empty if it may be any.
	Deployer deployer.Tool
	// IsForApply means that `apply` runs the engine itself, and so orders what is left and prunes nothing too early.
	IsForApply bool
	// Defaults are the settings of a Function that no config has given any.
	Defaults api.Settings
	// Resolve, if set, returns the object that a link of another means, and the name that it will have in the end.
	Resolve func(from fission.Object, link fission.Link) (_ fission.Object, name string)
}

// Result is a project, folded.
type Result struct {
	// Plain holds the objects that stay as they are, in their order. Folded holds the others.
	Plain, Folded []fission.Object
	Rollouts      []*api.FissionRollout
	Problems      []Problem
}

// Problem is why an object cannot be folded.
type Problem struct {
	Object  fission.Object
	Message string
}

// unit is what goes into one rollout.
type unit struct {
	id                  fission.ID
	functions, triggers []fission.Object
	keepsName           bool
}

type folder struct {
	Options
	Result
	// byName has keys without a namespace.
	byName   map[fission.ID][]fission.Object
	units    []*unit
	unitOf   map[fission.Object]*unit
	isFolded map[fission.Object]bool
}

// Fold changes the objects only to keep a deployer from pruning what an older release may need.
func Fold(objects []fission.Object, opts Options) Result {
	f := &folder{
		Options: opts, byName: map[fission.ID][]fission.Object{}, unitOf: map[fission.Object]*unit{},
		isFolded: map[fission.Object]bool{},
	}
	deployed := slices.DeleteFunc(slices.Clone(objects), func(o fission.Object) bool {
		return o.Annotation(kustomization.LocalConfig) != ""
	})
	f.collectFunctions(deployed)
	for _, o := range deployed {
		f.place(o)
	}
	for _, u := range f.units {
		f.Rollouts = append(f.Rollouts, f.rolloutOf(u))
	}
	joinGroups(f.Rollouts)
	f.keepEnvironments(deployed)
	for _, o := range objects {
		if f.isFolded[o] {
			f.Folded = append(f.Folded, o)
		} else {
			f.Plain = append(f.Plain, o)
		}
	}
	return f.Result
}

func (f *folder) errorf(o fission.Object, format string, args ...any) {
	f.Problems = append(f.Problems, Problem{o, fmt.Sprintf(format, args...)})
}

func (f *folder) collectFunctions(objects []fission.Object) {
	byID := map[fission.ID]*unit{}
	for _, o := range objects {
		f.byName[o.ID().InAnyNamespace()] = append(f.byName[o.ID().InAnyNamespace()], o)
		if o.Kind() != fission.Function {
			continue
		}
		id := fission.ID{Kind: fission.Rollout, Namespace: o.Namespace(), Name: api.NameFor(o)}
		if byID[id] == nil {
			byID[id] = &unit{id: id}
			f.units = append(f.units, byID[id])
		}
		u := byID[id]
		isOtherRelease := func(other fission.Object) bool {
			return other.IsHashed() && o.IsHashed() && other.Generator() == o.Generator()
		}
		if len(u.functions) > 1 || len(u.functions) == 1 && !isOtherRelease(u.functions[0]) {
			f.errorf(o, "%s is declared twice in one namespace; rename one", o)
		}
		u.functions, f.unitOf[o], f.isFolded[o] = append(u.functions, o), u, true
	}
}

// resolve returns the zero Object for a link to something that is not in the project.
func (f *folder) resolve(from fission.Object, link fission.Link) (_ fission.Object, name string) {
	if f.Resolve != nil {
		return f.Resolve(from, link)
	}
	return f.find(from.Target(link)), link.Name()
}

// find takes no namespace for any, since the deployer is yet to choose it.
func (f *folder) find(id fission.ID) (found fission.Object) {
	for _, o := range f.byName[id.InAnyNamespace()] {
		if o.ID().OrInDefault() == id.OrInDefault() {
			return o
		} else if o.Namespace() == "" || id.Namespace == "" {
			found = o
		}
	}
	return found
}

// place gives a trigger to its function, if it names only one. Whatever else names a Function needs that very name.
func (f *folder) place(o fission.Object) {
	var named []fission.Object
	for _, link := range o.Links() {
		if link.To == fission.Function && !link.Self {
			fn, _ := f.resolve(o, link)
			named = append(named, fn)
		}
	}
	if len(named) == 0 {
		return
	}
	u := f.unitOf[named[0]]
	namesAnother := slices.ContainsFunc(named, func(fn fission.Object) bool { return f.unitOf[fn] != u })
	if o.Kind().IsTrigger() && u != nil && !namesAnother {
		u.triggers, f.isFolded[o] = append(u.triggers, o), true
		return
	}
	for _, fn := range named {
		switch {
		case f.unitOf[fn] == nil || !fn.IsHashed():
		case f.IsForApply:
			f.unitOf[fn].keepsName = true
		default:
			f.errorf(o, "%s cannot be part of the rollout of %s, so it would name each new release before that has "+
				"passed its check; give the function `naming: stable`", o, fn)
		}
	}
}

// keepEnvironments leaves those copies plain that a Package or another object refers to.
func (f *folder) keepEnvironments(objects []fission.Object) {
	for _, o := range objects {
		for _, link := range o.Links() {
			if !f.isFolded[o] && link.To == fission.Environment && !link.Self {
				env, _ := f.resolve(o, link)
				delete(f.isFolded, env)
			}
		}
	}
}

// Objects returns the plain objects, and then the rollouts.
func (r Result) Objects() ([]fission.Object, error) {
	objects := slices.Clone(r.Plain)
	for _, rollout := range r.Rollouts {
		o, err := rollout.Encode()
		if err != nil {
			return nil, err
		}
		objects = append(objects, o)
	}
	return objects, nil
}

// Unfold returns the objects with each FissionRollout replaced by what it holds.
func Unfold(objects []fission.Object) (unfolded []fission.Object, _ error) {
	isThere := map[fission.ID]bool{}
	objects = slices.DeleteFunc(slices.Clone(objects), IsStandIn)
	for _, o := range objects {
		isThere[o.ID()] = true
	}
	for _, o := range objects {
		if o.Kind() != fission.Rollout {
			unfolded = append(unfolded, o)
			continue
		}
		r, err := api.Decode(o)
		if err != nil {
			return nil, err
		}
		for _, held := range r.Spec.Objects() {
			if !isThere[held.ID()] {
				unfolded, isThere[held.ID()] = append(unfolded, held), true
			}
		}
	}
	return unfolded, nil
}

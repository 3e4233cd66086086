package settings

import (
	"maps"
	"slices"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/render/config"
	"github.com/fission-krm/fission-krm/internal/render/pipeline/model"
	"github.com/fission-krm/fission-krm/internal/support/node"
)

// GracePeriod is what Fission's CLI writes where the user says nothing.
const GracePeriod = 360

// ChangeFunction changes a Function, for its own entry or for an overlay. A
// setting that cannot apply is an error if it was meant for this very function.
func (e Editor) ChangeFunction(o *model.Object, s config.Settings, at config.Location, exact bool) {
	spec, executor := o.Spec(), o.Executor()
	next := fission.Executor(node.Text(s.Spec.Node, fission.StrategyPath("ExecutorType")...))
	if next != "" &&
		next != executor {
		executor = next // the other settings are meant for it
		defer e.CompleteFunction(o)
		_, maxScale := o.Scale()
		if executor == fission.Poolmgr && maxScale > 0 {
			node.Default(spec, node.Int(maxScale), "concurrency")
		}
	}
	switch {
	case s.MinScale == nil:
	case executor != fission.Poolmgr:
		node.Set(spec, node.Int(*s.MinScale), fission.StrategyPath("MinScale")...)
	case exact:
		e.Set.Problems.Errorf(at.Field("minScale").Position(),
			"%s runs under poolmgr, where minScale has no effect; use `executor: newdeploy` to keep pods warm", o)
	}
	if s.MaxScale != nil {
		if *s.MaxScale < 1 {
			e.Set.Problems.Errorf(at.Field("maxScale").Position(), "must be at least 1")
		}
		node.Set(spec, node.Int(max(1, *s.MaxScale)), fission.StrategyPath("MaxScale")...)
		if executor == fission.Poolmgr { // which ignores MaxScale
			node.Set(spec, node.Int(*s.MaxScale), "concurrency")
		}
	}
	containers := o.PodContainers()
	switch {
	case s.Image == "":
	case len(containers) > 0:
		node.SetText(containers[0], s.Image, "image")
	case exact:
		e.Set.Problems.Errorf(at.Field("image").Position(),
			"%s is not a container function; set the image of its Environment, under environments", o)
	}
	if s.Naming != "" {
		o.Naming = s.Naming
	}
	setRollout(o.Object, s)
	setReferences(o, "secrets", s.Secrets)
	setReferences(o, "configmaps", s.ConfigMaps)
	e.SetVariables(o, s.Variables, at)
	e.ApplyExtras(o, s.Extras)
	minScale := fission.StrategyPath("MinScale")
	if executor == fission.Poolmgr &&
		node.Number(s.Spec.Node, minScale...) > 0 {
		e.Set.Problems.Warnf(s.Spec.Field(minScale...).Position(),
			"%s runs under poolmgr, which ignores MinScale; use `executor: newdeploy` to keep pods warm", o)
	}
	CapPool(o, s.Spec)
}

// CapPool makes a MaxScale in a patch that has been applied take effect under poolmgr.
func CapPool(fn *model.Object, patch config.Raw) {
	maxScale := node.Get(patch.Node, fission.StrategyPath("MaxScale")...)
	if fn.Executor() == fission.Poolmgr && maxScale != nil && node.Get(patch.Node, "concurrency") == nil {
		node.Set(fn.Spec(), node.Int(node.Number(maxScale)), "concurrency")
	}
}

// setReferences replaces a Function's list of Secrets or ConfigMaps, unless names is nil.
func setReferences(o *model.Object, field string, names []string) {
	if names == nil {
		return
	}
	list := node.List()
	for i, name := range names {
		if slices.Index(names, name) == i {
			list.Content = append(list.Content, node.Map(node.S("name", name), node.S("namespace", o.Namespace())))
		}
	}
	node.Set(o.Spec(), list, field)
	node.DeleteIfEmpty(o.Spec(), field)
}

// SetVariables gives a Function variables. A container function has a pod of its
// own to hold them; the others wait for transform.Variables.
func (e Editor) SetVariables(fn *model.Object, v config.Variables, at config.Location) {
	vars := e.ReadVariables(v, at)
	if containers := fn.PodContainers(); len(containers) > 0 {
		vars.ApplyTo(containers[:1])
		return
	}
	if len(vars) > 0 {
		if fn.Variables == nil {
			fn.Variables = model.Variables{}
		}
		maps.Copy(fn.Variables, vars)
		fn.VariablesAt = at.Field("env").Position()
	}
}

// CompleteFunction fills in what Fission's CLI would, where leaving it out would change the meaning.
func (e Editor) CompleteFunction(o *model.Object) {
	spec, executor := o.Spec(), o.Executor()
	node.SetText(spec, "execution", "InvokeStrategy", "StrategyType")
	node.SetText(spec, string(executor), fission.StrategyPath("ExecutorType")...)
	if executor != fission.Poolmgr {
		node.Default(spec, node.Int(1), fission.StrategyPath("MinScale")...)
		node.Default(spec, node.Int(max(1, node.Number(spec, fission.StrategyPath("MinScale")...))),
			fission.StrategyPath("MaxScale")...)
	}
	if executor != fission.Container {
		return
	}
	node.Default(spec, node.Int(GracePeriod), "podspec", "terminationGracePeriodSeconds")
	node.Default(spec, node.Map(), "environment")
	node.Default(spec, node.Map(), "package", "packageref")
	if !e.Set.Version.Has(25) { // older CRDs require the name, and newer ones refuse an empty one
		node.Default(spec, node.String(""), "environment", "name")
	}
}

// SetContainerImage sets the image of a container function, and reports whether fn is one.
func SetContainerImage(fn fission.Object, image string) bool {
	containers := node.Items(fn.Spec(), "podspec", "containers")
	if fn.Kind() != fission.Function || fn.Executor() != fission.Container || len(containers) == 0 ||
		!node.IsMap(containers[0]) {
		return false
	}
	node.SetText(containers[0], image, "image")
	return true
}

package generate

import (
	"maps"
	"slices"
	"strings"

	"github.com/fission-krm/fission-krm/internal/leaf/node"
	"github.com/fission-krm/fission-krm/internal/rules/kustomization"
	"github.com/fission-krm/fission-krm/pkg/config"
	"github.com/fission-krm/fission-krm/pkg/fission"
)

// applySettings changes a Function, for its own entry or for an overlay. A
// setting that cannot apply is an error if it was meant for this very function.
func (r *run) applySettings(o *object, s config.Settings, at config.Location, exact bool) {
	spec, executor := o.Spec(), o.Executor()
	if next := fission.Executor(node.Text(s.Spec.Node, fission.StrategyPath("ExecutorType")...)); next != "" && next != executor {
		executor = next // the other settings are meant for it
		defer r.completeFunction(o)
		if _, maxScale := o.Scale(); executor == fission.Poolmgr && maxScale > 0 {
			node.Default(spec, node.Int(maxScale), "concurrency")
		}
	}
	switch {
	case s.MinScale == nil:
	case executor != fission.Poolmgr:
		node.Set(spec, node.Int(*s.MinScale), fission.StrategyPath("MinScale")...)
	case exact:
		r.problems.Errorf(at.Field("minScale").Position(), "%s runs under poolmgr, where minScale has no effect; use `executor: newdeploy` to keep pods warm", o)
	}
	if s.MaxScale != nil {
		if *s.MaxScale < 1 {
			r.problems.Errorf(at.Field("maxScale").Position(), "must be at least 1")
		}
		node.Set(spec, node.Int(max(1, *s.MaxScale)), fission.StrategyPath("MaxScale")...)
		if executor == fission.Poolmgr { // which ignores MaxScale
			node.Set(spec, node.Int(*s.MaxScale), "concurrency")
		}
	}
	switch containers := podContainers(o); {
	case s.Image == "":
	case len(containers) > 0:
		node.SetText(containers[0], s.Image, "image")
	case exact:
		r.problems.Errorf(at.Field("image").Position(), "%s is not a container function; set the image of its Environment, under environments", o)
	}
	if s.Naming != "" {
		o.naming = s.Naming
	}
	setReferences(o, "secrets", s.Secrets)
	setReferences(o, "configmaps", s.ConfigMaps)
	r.setVariables(o, s.Variables, at)
	r.applyExtras(o, s.Extras)
	if minScale := fission.StrategyPath("MinScale"); executor == fission.Poolmgr && node.Number(s.Spec.Node, minScale...) > 0 {
		r.problems.Warnf(s.Spec.Field(minScale...).Position(), "%s runs under poolmgr, which ignores MinScale; use `executor: newdeploy` to keep pods warm", o)
	}
	capPool(o, s.Spec)
}

// capPool makes a MaxScale in a patch that has been applied take effect under poolmgr.
func capPool(fn *object, patch config.Raw) {
	maxScale := node.Get(patch.Node, fission.StrategyPath("MaxScale")...)
	if fn.Executor() == fission.Poolmgr && maxScale != nil && node.Get(patch.Node, "concurrency") == nil {
		node.Set(fn.Spec(), node.Int(node.Number(maxScale)), "concurrency")
	}
}

// setReferences replaces a Function's list of Secrets or ConfigMaps, unless names is nil.
func setReferences(o *object, field string, names []string) {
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

// patchEnvironment changes an Environment, for its own entry or for an overlay.
func (r *run) patchEnvironment(o *object, p config.EnvironmentPatch) {
	if p.Image != "" {
		SetImage(o.Object, p.Image)
	}
	if p.Builder != "" {
		replaceImages(o.BuilderContainers(), p.Builder)
		node.SetText(o.Spec(), p.Builder, "builder", "image")
	}
	setEnvironmentVariables(o, r.resolveVariables(p.Variables, p.Location))
	r.applyExtras(o, p.Extras)
	if node.Text(o.Spec(), "builder", "image") != "" && (p.Builder != "" || !o.isInput) {
		node.Default(o.Spec(), node.String(defaultBuildCommand), "builder", "command")
	}
	nameContainers(o)
}

// nameContainers adds the name that the CRD requires. An empty one keeps the name that Fission gives.
func nameContainers(env *object) {
	for _, part := range []string{"runtime", "builder"} {
		if container := node.Get(env.Spec(), part, "container"); node.IsMap(container) {
			node.Default(container, node.String(""), "name")
		}
	}
}

// SetImage sets the runtime image of an Environment, wherever the Environment holds it.
func SetImage(env fission.Object, image string) {
	replaceImages(env.RuntimeContainers(kustomizeList(env, kustomization.PreviousNames)...), image)
	node.SetText(env.Node, image, "spec", "runtime", "image")
}

// replaceImages changes the images that would override that of a runtime or builder.
func replaceImages(containers []*node.Node, image string) {
	for _, c := range containers {
		if node.Text(c, "image") != "" {
			node.SetText(c, image, "image")
		}
	}
}

func (r *run) applyExtras(o *object, e config.Extras) {
	r.applyMetadata(o, "labels", e.Labels)
	r.applyMetadata(o, "annotations", e.Annotations)
	if e.Spec.Node == nil {
		return
	}
	valid := true
	for _, m := range fission.CheckPatch(o.kind, e.Spec.Node) {
		if !m.Unknown || r.version <= fission.KnownVersion {
			r.problems.Errorf(e.Spec.Field(m.Path...).Position(), "%s", m.Message)
			valid = false
		}
	}
	if valid {
		mergeSpec(o.Spec(), e.Spec.Node)
	}
}

func (r *run) applyMetadata(o *object, field string, values map[string]*string) {
	for _, key := range slices.Sorted(maps.Keys(values)) {
		switch {
		case strings.HasPrefix(key, config.Group+"/") && key != fission.AnnotationStage:
			r.problems.Errorf(o.at, "%s: %s is set by fission-krm; remove it from %s", o, key, field)
		case values[key] == nil:
			node.Delete(o.Node, "metadata", field, key)
			node.DeleteIfEmpty(o.Node, "metadata", field)
		default:
			node.SetText(o.Node, *values[key], "metadata", field, key)
		}
	}
}

// mergeSpec copies patch into the mapping dst. Maps merge by key, null removes a
// key, and anything else replaces; but containers and variables merge by name,
// so that a patch does not wipe what `image` and `env` have put there.
func mergeSpec(dst, patch *node.Node) {
	for key, value := range node.Entries(patch) {
		old := node.Get(dst, key.Value)
		switch {
		case node.IsNull(value):
			node.Delete(dst, key.Value)
		case node.IsMap(value):
			if !node.IsMap(old) {
				old = node.Map()
				node.Set(dst, old, key.Value)
			}
			mergeSpec(old, value)
		case (key.Value == "containers" || key.Value == "env") && len(node.Items(old)) > 0 && len(node.Items(value)) > 0:
			mergeByName(old, value, key.Value == "containers")
		default:
			node.Set(dst, node.Clone(value), key.Value)
		}
	}
}

// mergeByName takes a container without a name for the first.
func mergeByName(list, patch *node.Node, deep bool) {
	for _, item := range patch.Content {
		name := node.Text(item, "name")
		i := slices.IndexFunc(list.Content, func(old *node.Node) bool { return name == "" || node.Text(old, "name") == name })
		switch {
		case i < 0:
			list.Content = append(list.Content, node.Clone(item))
		case deep && node.IsMap(list.Content[i]):
			mergeSpec(list.Content[i], item)
		default:
			list.Content[i] = node.Clone(item)
		}
	}
}

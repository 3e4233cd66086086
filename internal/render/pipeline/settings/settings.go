// Package settings applies what a config says of one object, be it in the object's own entry or in an overlay.
package settings

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/render/config"
	"github.com/fission-krm/fission-krm/internal/render/pipeline/model"
	"github.com/fission-krm/fission-krm/internal/render/source"
	"github.com/fission-krm/fission-krm/internal/support/node"
)

// Editor changes the objects of a set.
type Editor struct {
	Set *model.Set
	// Root is where env files are read from.
	Root *source.Root
}

// ReadVariables returns the variables of an envFile and an env.
func (e Editor) ReadVariables(v config.Variables, at config.Location) model.Variables {
	hasFileValues := false
	resolved, err := v.Resolve(e.Root)
	e.Set.Problems.AddError(cmp.Or(v.EnvFile.Position(), at.Position()), err)
	for name := range resolved {
		if _, isInline := v.Env[name]; !isInline {
			e.Set.MarkFromEnvFile(name)
			hasFileValues = true
		}
	}
	if hasFileValues {
		e.Set.EnvFiles = append(e.Set.EnvFiles, v.EnvFile)
	}
	return model.NewVariables(resolved)
}

// ApplyExtras sets the labels, annotations and spec fields that every kind takes.
func (e Editor) ApplyExtras(o *model.Object, extras config.Extras) {
	e.applyMetadata(o, "labels", extras.Labels)
	e.applyMetadata(o, "annotations", extras.Annotations)
	if extras.Spec.Node == nil {
		return
	}
	valid := true
	for _, m := range fission.CheckPatch(o.Kind(), extras.Spec.Node) {
		if !m.Unknown || e.Set.Version <= fission.KnownVersion {
			e.Set.Problems.Errorf(extras.Spec.Field(m.Path...).Position(), "%s", m.Message)
			valid = false
		}
	}
	if valid {
		MergeSpec(o.Spec(), extras.Spec.Node)
	}
}

func (e Editor) applyMetadata(o *model.Object, field string, values map[string]*string) {
	for _, key := range slices.Sorted(maps.Keys(values)) {
		switch {
		case strings.HasPrefix(key, fission.OurGroup+"/") && key != fission.AnnotationStage:
			e.Set.Problems.Errorf(o.At, "%s: %s is set by fission-krm; remove it from %s", o, key, field)
		case values[key] == nil:
			node.Delete(o.Node, "metadata", field, key)
			node.DeleteIfEmpty(o.Node, "metadata", field)
		default:
			node.SetText(o.Node, *values[key], "metadata", field, key)
		}
	}
}

// MergeSpec copies patch into the mapping dst. Maps merge by key, null removes a
// key, and anything else replaces; but containers and variables merge by name,
// so that a patch does not wipe what `image` and `env` have put there.
func MergeSpec(dst, patch *node.Node) {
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
			MergeSpec(old, value)
		case (key.Value == "containers" || key.Value == "env") && len(node.Items(old)) > 0 &&
			len(node.Items(value)) > 0:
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
		i := slices.IndexFunc(list.Content, func(old *node.Node) bool {
			return name == "" || node.Text(old, "name") == name
		})
		switch {
		case i < 0:
			list.Content = append(list.Content, node.Clone(item))
		case deep && node.IsMap(list.Content[i]):
			MergeSpec(list.Content[i], item)
		default:
			list.Content[i] = node.Clone(item)
		}
	}
}

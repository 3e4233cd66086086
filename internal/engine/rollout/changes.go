package rollout

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/fission-krm/fission-krm/internal/engine/api"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/fission/drift"
	"github.com/fission-krm/fission-krm/internal/fission/mounts"
	"github.com/fission-krm/fission-krm/internal/fission/route"
	"github.com/fission-krm/fission-krm/internal/support/node"
	"github.com/fission-krm/fission-krm/internal/support/text"
)

// This file says in words how one release differs from another. It names things, and never gives a value that a user
// may have set, since whoever may read the history need not be one who may read those.

func describeChanges(before, after Release) string {
	if before.Function.Node == nil {
		return "the first release"
	}
	changes := differences(before, after)
	if after.Pin > 0 {
		changes = append(changes, fmt.Sprintf("a canary of %d%%", after.Pin))
	}
	return cmp.Or(strings.Join(changes, "; "), "labels, annotations or its check")
}

// DifferencesFrom names what a release that is deployed has other than a render. It overlooks what a deployer adds: its
// labels and annotations, and the values that Flux fills in.
func (r Release) DifferencesFrom(rendered Release) []string {
	fn := withValuesOf(r.Function, rendered.Function)
	filled := Release{Function: fn, Copy: withValuesOf(r.Copy, rendered.Copy)}
	for _, trigger := range rendered.Triggers {
		if i := slices.IndexFunc(r.Triggers, func(o fission.Object) bool { return o.ID() == trigger.ID() }); i >= 0 {
			trigger = withValuesOf(r.Triggers[i], trigger)
		}
		filled.Triggers = append(filled.Triggers, trigger)
	}
	changes := differences(r, filled)
	differs := func(key string) bool { return r.Function.Annotation(key) != fn.Annotation(key) }
	isCheckKnown := !mayHideItsCheck(fn) // or the ledger has left it out
	if changes == nil && (differs(fission.AnnotationHash) || isCheckKnown && differs(api.AnnotationCheck)) {
		return []string{"labels or its check"}
	}
	return changes
}

// withValuesOf returns a copy of a rendered object, with each ${NAME} as the deployed one has it.
func withValuesOf(deployed, rendered fission.Object) fission.Object {
	var fill func(placeholder, value *node.Node)
	fill = func(placeholder, value *node.Node) {
		switch {
		case value == nil:
		case strings.Contains(placeholder.Value, "${"):
			*placeholder = *value
		case node.IsMap(placeholder):
			for key, below := range node.Entries(placeholder) {
				fill(below, node.Get(value, key.Value))
			}
		default:
			for i := range min(len(placeholder.Content), len(value.Content)) {
				fill(placeholder.Content[i], value.Content[i])
			}
		}
	}
	if rendered.Node == nil || !fission.IsSubstituted(rendered) {
		return rendered
	}
	filled := rendered.Clone()
	fill(filled.Node, deployed.Node)
	return filled
}

func differences(before, after Release) (changes []string) {
	switch {
	case before.Function.Refers(fission.Package) == after.Function.Refers(fission.Package):
	case fission.ShareSource(before.Function, after.Function):
		changes = append(changes, "another build of the same source")
	default:
		changes = append(changes, "code")
	}
	if imagesOf(before) != imagesOf(after) {
		changes = append(changes, "image")
	}
	changes = slices.Concat(changes, differing("variable ", variablesOf(before), variablesOf(after)),
		differing("", dataOf(before), dataOf(after)), differing("", triggersOf(before), triggersOf(after)))
	if fields := otherFields(before, after); len(fields) > 0 {
		changes = append(changes, text.List(fields))
	}
	return changes
}

// differing words the keys that are added, changed or removed.
func differing(noun string, before, after map[string]string) (changes []string) {
	byVerb := map[string][]string{}
	for _, key := range slices.Sorted(maps.Keys(after)) {
		if old, wasThere := before[key]; !wasThere {
			byVerb["added"] = append(byVerb["added"], key)
		} else if old != after[key] {
			byVerb["changed"] = append(byVerb["changed"], key)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(before)) {
		if _, isThere := after[key]; !isThere {
			byVerb["removed"] = append(byVerb["removed"], key)
		}
	}
	for _, verb := range slices.Sorted(maps.Keys(byVerb)) {
		changes = append(changes, noun+text.List(byVerb[verb])+" "+verb)
	}
	return changes
}

func containersOf(r Release) []*node.Node {
	containers := node.Items(r.Function.Spec(), "podspec", "containers")
	if r.Copy.Node != nil {
		containers = slices.Concat(containers, r.Copy.RuntimeContainers())
	}
	return containers
}

func imagesOf(r Release) string {
	images := []string{node.Text(r.Copy.Spec(), "runtime", "image")}
	for _, container := range containersOf(r) {
		images = append(images, node.Text(container, "image"))
	}
	return strings.Join(strings.Fields(strings.Join(images, " ")), " ")
}

func variablesOf(r Release) map[string]string {
	variables := map[string]string{}
	for _, holder := range append(containersOf(r), r.Function.Spec()) {
		for _, variable := range node.Items(holder, "env") {
			variables[node.Text(variable, "name")] = node.Canonical(variable)
		}
	}
	return variables
}

// dataOf has the Secrets and ConfigMaps, by their names without kustomize's hash.
func dataOf(r Release) map[string]string {
	data := map[string]string{}
	for _, id := range slices.Concat(r.Function.Targets(), r.Copy.Targets()) {
		if name, _ := fission.CutKustomizeHash(id.Name); id.Kind == fission.Secret || id.Kind == fission.ConfigMap {
			data[string(id.Kind)+" "+name] = id.Name
		}
	}
	return data
}

func triggersOf(r Release) map[string]string {
	triggers := map[string]string{}
	for _, trigger := range r.Triggers {
		spec := drift.Declared(trigger).Spec()
		node.Delete(spec, "functionref")
		triggers[route.Describe(trigger)] += trigger.LogicalName() + node.Canonical(spec)
	}
	return triggers
}

// otherFields names those of the Function and the Environment that differ, and that nothing above has covered.
func otherFields(before, after Release) (fields []string) {
	bare := func(o fission.Object, covered ...string) fission.Object {
		o = mounts.WithoutVolumes(o.Renamed("any"))
		for _, path := range covered {
			node.Delete(o.Spec(), strings.Split(path, ".")...)
		}
		for _, container := range slices.Concat(node.Items(o.Spec(), "podspec", "containers"), o.RuntimeContainers()) {
			for _, key := range []string{"name", "image", "env"} {
				node.Delete(container, key)
			}
		}
		return o
	}
	covered := []string{"environment", "package.packageref", "secrets", "configmaps", "env"}
	for _, path := range drift.Fields(bare(before.Function, covered...), bare(after.Function, covered...)) {
		name := strings.TrimPrefix(path, "spec.")
		known := map[string]string{
			"package.functionName": "entrypoint", "MinScale": "minScale", "MaxScale": "maxScale",
			"ExecutorType": "executor",
		}
		fields = append(fields, cmp.Or(known[name], name))
	}
	if before.Copy.Node == nil || after.Copy.Node == nil {
		return fields
	}
	covered = []string{"runtime.image", "poolsize"}
	for _, path := range drift.Fields(bare(before.Copy, covered...), bare(after.Copy, covered...)) {
		fields = append(fields, "the Environment's "+strings.TrimPrefix(path, "spec."))
	}
	return fields
}

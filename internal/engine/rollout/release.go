package rollout

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"github.com/fission-krm/fission-krm/internal/engine/api"
	"github.com/fission-krm/fission-krm/internal/engine/ledger"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/fission/deployer"
	"github.com/fission-krm/fission-krm/internal/fission/drift"
	"github.com/fission-krm/fission-krm/internal/fission/envcopy"
	"github.com/fission-krm/fission-krm/internal/fission/kube"
	"github.com/fission-krm/fission-krm/internal/fission/mounts"
	"github.com/fission-krm/fission-krm/internal/fission/preview"
	"github.com/fission-krm/fission-krm/internal/fission/quantity"
	"github.com/fission-krm/fission-krm/internal/support/node"
)

// Release is a Function as the engine makes it, with its triggers. Nothing changes one once it is made.
type Release struct {
	// Function has its rendered name, and runs on Copy.
	Function fission.Object `json:"function"`
	// Copy is an Environment that only functions with the same settings share, and whose settings never change. So a
	// new runtime image reaches no Function that serves. It is the zero Object if the rollout has no Environment.
	Copy fission.Object `json:"environment,omitzero"`
	// IsCopyAdopted means that Copy was read from the cluster, where it may have been edited, so it repairs nothing.
	IsCopyAdopted bool `json:"isCopyAdopted,omitempty"`
	// Triggers name the Function as it was rendered.
	Triggers []fission.Object `json:"triggers,omitempty"`
	// KeepsName means that it must end up under its rendered name.
	KeepsName bool `json:"keepsName,omitempty"`
	// Pin is the weight that `promote --weight` has given it, or 0.
	Pin int `json:"pin,omitempty"`
	// FunctionDigest covers Function and Copy: a live Function that has it is this release. Digest covers the rest too.
	FunctionDigest string `json:"-"`
	Digest         string `json:"-"`

	// manifests and needs are for the ledger.
	manifests string
	needs     []ledger.Ref
}

// Releases returns the one or two that a rollout wants, the newer last. An invalid rollout has none.
func Releases(r *api.FissionRollout) (releases []Release) {
	if r.Validate() != nil {
		return nil
	}
	for _, wanted := range r.Spec.Releases() {
		release, isLast := NewRelease(r, wanted), wanted.Function == r.Spec.Function
		for _, rendered := range r.Spec.Triggers {
			share := shareIn(rendered, wanted.Function.Name())
			if share == 0 && !isLast {
				continue
			}
			trigger := declared(rendered)
			bare := trigger.Clone()
			node.Delete(bare.Spec(), "functionref")
			trigger.SetAnnotation(api.AnnotationRelease, api.Digest(node.Canonical(bare.Node)))
			release.Triggers = append(release.Triggers, trigger)
			if isLast && r.Spec.Previous != nil && share > 0 && share < 100 {
				release.Pin = share
			}
		}
		for _, reference := range r.Spec.Retained {
			release.needs = append(release.needs, ledger.Ref(reference))
		}
		if id := r.DeclaredEnvironment(); fission.IsSubdomain(id.Name) {
			release.needs = append(release.needs, ledger.RefTo(id))
		}
		releases = append(releases, release.completed())
	}
	return releases
}

// NewRelease works out the Function and the Environment that the engine makes of one of a rollout's releases.
func NewRelease(r *api.FissionRollout, wanted api.Release) Release {
	fn := declared(wanted.Function)
	for _, key := range []string{api.AnnotationGroup, api.AnnotationSettings, api.AnnotationDefaults} {
		fn.SetAnnotation(key, "") // no pod depends on these
	}
	release := Release{Function: fn, KeepsName: r.Spec.KeepsName || !fn.IsHashed()}
	if wanted.Environment.Node != nil {
		release.Copy = copyEnvironment(wanted.Environment, fn)
		fn.SetAnnotation(api.AnnotationRenderedOn, wanted.Environment.Name())
		node.SetText(fn.Spec(), release.Copy.Name(), "environment", "name")
	}
	release.FunctionDigest = api.Digest(node.Canonical(fn.Node))
	fn.SetAnnotation(fission.AnnotationRendered, fn.Name())
	fn.SetAnnotation(api.AnnotationRelease, release.FunctionDigest)
	fn.SetAnnotation(api.AnnotationRollout, r.Name)
	return release
}

// declared returns a copy of an object with only what its author has to say.
func declared(o fission.Object) fission.Object {
	copied := fission.New(fission.APIVersion, string(o.Kind()), o.Namespace(), o.Name(), node.Bare(o.Spec()))
	marks := []string{
		deployer.KptInventory, api.AnnotationRevision, api.AnnotationSeal, api.AnnotationGeneration, annotationChanged,
		annotationRecord, annotationRepaired,
	}
	for _, section := range []string{"labels", "annotations"} {
		for key, value := range node.Entries(o.Node, "metadata", section) {
			if !deployer.IsBookkeeping(key.Value) && !slices.Contains(marks, key.Value) {
				node.SetText(copied.Node, value.Value, "metadata", section, key.Value)
			}
		}
	}
	quantity.Respell(copied, fission.Object{})
	return copied
}

// copyEnvironment returns the one that a Function runs on. Its name covers that of the rendered one.
func copyEnvironment(rendered, fn fission.Object) fission.Object {
	env := declared(rendered)
	env.SetAnnotation(api.AnnotationCopy, "true")
	env.SetAnnotation(fission.AnnotationGenerator, cmp.Or(preview.Owner(fn), env.Generator()))
	env.SetAnnotation(preview.Annotation, fn.Annotation(preview.Annotation))
	hasOwnVolumes := mounts.AddVolumes(env, fn)
	envcopy.Make(env, envcopy.Use{Executor: fn.Executor(), IsPrivate: hasOwnVolumes}, []string{env.Name()}, func() {
		hash := api.Digest(node.Canonical(env.Node))
		env.SetAnnotation(fission.AnnotationName, rendered.LogicalName())
		env.SetAnnotation(fission.AnnotationHash, hash)
		prefix, suffix := rendered.Affixes()
		name := prefix + env.BaseName(hash) + suffix
		if len(name) > fission.MaxName {
			name = fission.HashedName(rendered.Name(), hash)
		}
		node.SetText(env.Node, name, "metadata", "name")
	})
	env.SetAnnotation(api.AnnotationRollout, api.NameFor(fn))
	return env
}

// Matches reports whether a live Function is this release.
func (r Release) Matches(fn *kube.Object) bool {
	if fn.IsTerminating || fn.Annotation(api.AnnotationRelease) != r.FunctionDigest {
		return false
	}
	if r.FunctionDigest == "" { // something else has deployed it
		return cmp.Or(fn.Annotation(fission.AnnotationRendered), fn.Name()) == r.Function.Name()
	}
	isEdited := mayBeEdited(fn) && len(drift.Fields(r.named(fn.Name()), withoutRoll(fn.Object))) > 0
	return !isEdited
}

// mayBeEdited is false of an object that only an admission webhook can have made other than we wrote it. Its generation
// alone does not tell, since a restore resets that.
func mayBeEdited(o *kube.Object) bool {
	return o.Generation > max(1, generationOf(o)) || o.HasOtherWriters
}

// annotationRepaired is the version that a trigger or an Environment had when the engine last undid a change to it.
const annotationRepaired = "fission-krm.dev/repaired"

// repairOf returns what to write over an object that has been edited, or the zero Object. If the last such write has
// changed nothing, then a webhook makes the difference, and would again.
func repairOf(live *kube.Object, wanted fission.Object) fission.Object {
	if !mayBeEdited(live) || live.Annotation(annotationRepaired) == versionOf(live) ||
		len(drift.Fields(wanted, live.Object)) == 0 {
		return fission.Object{}
	}
	repair := wanted.Clone()
	repair.SetAnnotation(annotationRepaired, versionOf(live))
	return repair
}

func generationOf(o *kube.Object) int64 {
	generation, _ := strconv.ParseInt(o.Annotation(api.AnnotationGeneration), 10, 64)
	return generation
}

// named returns the Function under a name.
func (r Release) named(name string) fission.Object {
	fn := r.Function.Renamed(name)
	if r.KeepsName && name != r.Function.Name() {
		node.Delete(fn.Spec(), "tool") // a stand-in must not take its name
		if state := node.Get(fn.Spec(), "state"); node.IsMap(state) && node.Text(state, "keyspace") == "" {
			node.SetText(state, r.Function.Name(), "keyspace") // which Fission would name for the stand-in
		}
	}
	return fn
}

// rollVariable makes Fission replace the pods of a container function.
const rollVariable = "FISSION_KRM_RELEASE"

// withRoll changes a field that makes Fission replace every pod. It does not for each change by itself.
func withRoll(fn fission.Object, generation int64) fission.Object {
	value := strconv.FormatInt(generation, 10)
	fn.SetAnnotation(api.AnnotationGeneration, value)
	fn.SetAnnotation(annotationChanged, value)
	containers := node.Items(fn.Spec(), "podspec", "containers")
	if fn.Executor() == fission.Container && len(containers) > 0 {
		node.Append(containers[0], node.Map(node.S("name", rollVariable), node.S("value", value)), "env")
	} else {
		node.SetText(fn.Spec(), value, "package", "packageref", "resourceversion")
	}
	return fn
}

// WasChangedInPlace reports whether a Function may have had pods of another release.
func WasChangedInPlace(fn fission.Object) bool {
	generation := fn.Annotation(api.AnnotationGeneration)
	return generation != "" && fn.Annotation(annotationChanged) == generation
}

// annotationChanged is the generation that a change in place has given a Function.
const annotationChanged = "fission-krm.dev/changed"

func withoutRoll(fn fission.Object) fission.Object {
	fn = fn.Clone()
	for _, container := range node.Items(fn.Spec(), "podspec", "containers") {
		node.DeleteItems(container, func(v *node.Node) bool { return node.Text(v, "name") == rollVariable }, "env")
	}
	return fn
}

// AsRendered undoes what the engine has done to a Function or a trigger, so that it can be compared with a render.
// renderedName gives that of a Function by its live one.
func AsRendered(live fission.Object, renderedName func(string) string) fission.Object {
	o := withoutRoll(live)
	if o.Kind() == fission.Function {
		o = o.Renamed(renderedName(o.Name()))
	}
	for _, link := range o.Links() {
		switch on := o.Annotation(api.AnnotationRenderedOn); {
		case link.To == fission.Function && !link.Self:
			link.Rename(renderedName(link.Name()))
		case link.To == fission.Environment && on != "":
			link.Rename(on)
		}
	}
	return o
}

// versionOf changes with an object's spec, and so whenever a Function's pods would.
func versionOf(fn *kube.Object) string { return fmt.Sprint(fn.UID, "/", fn.Generation) }

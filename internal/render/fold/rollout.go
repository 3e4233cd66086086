package fold

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fission-krm/fission-krm/internal/engine/api"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/fission/deployer"
	"github.com/fission-krm/fission-krm/internal/fission/preview"
	"github.com/fission-krm/fission-krm/internal/fission/quantity"
	"github.com/fission-krm/fission-krm/internal/render/kustomize/kustomization"
	"github.com/fission-krm/fission-krm/internal/support/node"
)

// rolloutOf makes the FissionRollout of one function.
func (f *folder) rolloutOf(u *unit) *api.FissionRollout {
	fn, previous := f.releasesOf(u)
	r := api.New(u.id)
	r.Spec.Release, r.Spec.KeepsName = f.release(r, fn), u.keepsName
	if previous.Node != nil {
		r.Spec.Previous = new(f.release(r, previous))
	}
	for _, trigger := range u.triggers {
		r.Spec.Triggers = append(r.Spec.Triggers, f.hold(r, trigger))
	}
	// A host may hand them over in any order.
	slices.SortFunc(r.Spec.Triggers, func(a, b fission.Object) int {
		return cmp.Compare(a.ID().String(), b.ID().String())
	})
	slices.SortFunc(r.Spec.Retained, func(a, b api.Reference) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name))
	})
	r.Spec.Retained = slices.Compact(r.Spec.Retained)
	defaults, err := api.SettingsOf(fn, api.AnnotationDefaults)
	own, ownErr := api.SettingsOf(fn, api.AnnotationSettings)
	if err := cmp.Or(err, ownErr); err != nil {
		f.errorf(fn, "%s: %v", fn, err)
	}
	if fn.Generator() == "" {
		defaults = f.Defaults.Override(defaults)
	}
	r.Spec.Settings = defaults.Override(own)
	f.describe(r, fn)
	f.noteDeclaredEnvironment(r, fn)
	f.chooseSubstitution(r, fn, u)
	return r
}

// releasesOf tells a canary from the release that it shares its routes with. One that shares no route would get no
// request, so it is left out.
func (f *folder) releasesOf(u *unit) (fn, previous fission.Object) {
	fn = u.functions[0]
	if len(u.functions) == 1 {
		return fn, previous
	}
	for _, trigger := range u.triggers {
		for i, canary := range u.functions[:2] {
			if trigger.Annotation(fission.AnnotationCanary) == canary.Annotation(fission.AnnotationHash) {
				return canary, u.functions[1-i]
			}
		}
		link, _ := trigger.Link(fission.Function)
		fn, _ = f.resolve(trigger, link)
	}
	return fn, previous
}

func (f *folder) release(r *api.FissionRollout, fn fission.Object) api.Release {
	release := api.Release{Function: f.hold(r, fn)}
	env := f.environmentOf(fn)
	if env.Node != nil {
		withoutBuilder := env.Clone()
		node.Delete(withoutBuilder.Spec(), "builder")
		release.Environment = f.holdAs(r, env, withoutBuilder)
		f.isFolded[env] = env.IsEnvironmentCopy()
	}
	return release
}

// environmentOf returns the zero Object if the project does not deploy it.
func (f *folder) environmentOf(fn fission.Object) (env fission.Object) {
	if link, hasOne := fn.Link(fission.Environment); hasOne {
		env, _ = f.resolve(fn, link)
	}
	if env.Annotation(kustomization.LocalConfig) != "" ||
		env.ID().OrInDefault().Namespace != fn.ID().OrInDefault().Namespace {
		return fission.Object{}
	}
	return env
}

func (f *folder) hold(r *api.FissionRollout, o fission.Object) fission.Object {
	return f.holdAs(r, o, o.Clone())
}

// holdAs finishes the copy of an object that goes into a rollout. No host or deployer will see that again.
func (f *folder) holdAs(r *api.FissionRollout, original, held fission.Object) fission.Object {
	for _, link := range held.Links() {
		target, name := f.resolve(original, link)
		if !link.Self || target == original {
			link.Rename(name)
		}
		if link.HasNamespace && !link.Self && !f.IsForApply && link.Namespace() != "" && r.Namespace != "" &&
			link.Namespace() != r.Namespace && target.Namespace() != r.Namespace {
			f.errorf(original, "%s refers to %s, and a rollout stays in one namespace; move one of them, or set "+
				"`rollout: {check: false}`", original, original.Target(link))
		}
		f.retain(r, target, name)
	}
	for key := range node.Entries(original.Node, "metadata", "annotations") {
		if deployer.IsHostAnnotation(key.Value) || deployer.IsAnnotation(key.Value) {
			held.SetAnnotation(key.Value, "")
		}
	}
	if r.Namespace != "" {
		held.Move(r.Namespace)
	}
	quantity.Respell(held, fission.Object{})
	return held
}

// retain keeps a deployer from pruning what a release needs, since that may serve for long after the next is wanted.
func (f *folder) retain(r *api.FissionRollout, o fission.Object, name string) {
	isData := o.Kind() == fission.Secret || o.Kind() == fission.ConfigMap
	// Where no inventory says what is still declared, the engine may remove only what is named for one release.
	isOurs := f.Deployer != "" || o.Generator() != "" || kustomization.HasHashSuffix(name)
	switch {
	case f.IsForApply || o.Annotation(kustomization.LocalConfig) != "":
	case o.Kind() == fission.Package:
		deployer.Retain(o, f.Deployer)
	case isData && isOurs:
		isKeptByItsOwner := o.Annotation(api.AnnotationRetained) == "" && deployer.IsNeverPruned(o)
		if !isKeptByItsOwner {
			o.SetAnnotation(api.AnnotationRetained, "true")
			deployer.Retain(o, f.Deployer)
			r.Spec.Retained = append(r.Spec.Retained, api.Reference{Kind: o.Kind(), Name: name})
		}
	}
}

// noteDeclaredEnvironment lets the engine see if a later change reaches only the Environment outside the rollout.
func (f *folder) noteDeclaredEnvironment(r *api.FissionRollout, fn fission.Object) {
	env := f.environmentOf(fn)
	if env.IsEnvironmentCopy() {
		env = f.find(env.ID().WithName(env.StableName()))
	}
	if env.Node != nil && !f.IsForApply && r.Spec.CheckRunsOn(env) == nil {
		metav1.SetMetaDataAnnotation(&r.ObjectMeta, fission.AnnotationRunsOn, env.Name())
	}
}

// describe gives a rollout the labels of its Function, its owner, and the annotations that its author has written.
func (f *folder) describe(r *api.FissionRollout, fn fission.Object) {
	for key, value := range node.Entries(fn.Node, "metadata", "labels") {
		metav1.SetMetaDataLabel(&r.ObjectMeta, key.Value, value.Value)
	}
	if f.Deployer == deployer.ArgoCD { // with the Packages, so that one build holds back no other function
		metav1.SetMetaDataAnnotation(&r.ObjectMeta, deployer.ArgoWave, strconv.Itoa(fission.PackageWave))
	}
	identity := []string{
		fission.AnnotationGenerator, fission.AnnotationName, fission.AnnotationSuffix, preview.Annotation,
		preview.AnnotationOwner,
	}
	for key, value := range node.Entries(fn.Node, "metadata", "annotations") {
		written, isOurs := "", strings.HasPrefix(key.Value, fission.OurGroup+"/")
		if slices.Contains(identity, key.Value) {
			written = value.Value
		} else if !isOurs && !deployer.IsHostAnnotation(key.Value) && key.Value != deployer.FluxSubstitute {
			written = deployer.WithoutDefault(fn, key.Value)
		}
		if written != "" {
			metav1.SetMetaDataAnnotation(&r.ObjectMeta, key.Value, written)
		}
	}
}

// chooseSubstitution says whether Flux is to fill in each ${NAME}. It can only do that for all of an object, or none.
func (f *folder) chooseSubstitution(r *api.FissionRollout, fn fission.Object, u *unit) {
	var wants, forbids fission.Object
	isDisabled := false
	for _, o := range slices.Concat(u.functions, u.triggers, []fission.Object{f.environmentOf(fn)}) {
		isDisabled = isDisabled || o.Annotation(deployer.FluxSubstitute) == "disabled"
		switch {
		case o.Node == nil || !strings.Contains(node.Canonical(o.Node), "${"):
		case fission.IsSubstituted(o):
			wants = o
		case o.Annotation(deployer.FluxSubstitute) == "disabled":
			forbids = o
		}
	}
	if wants.Node != nil && forbids.Node != nil && !f.IsForApply {
		f.errorf(forbids, "Flux is to fill in the ${...} of %s and not that of %s, and one rollout holds both; "+
			"annotate the second with `%s: enabled`, and write $${ where the text is meant",
			wants, forbids, deployer.FluxSubstitute)
	}
	if wants.Node == nil && isDisabled {
		metav1.SetMetaDataAnnotation(&r.ObjectMeta, deployer.FluxSubstitute, "disabled")
	}
}

// joinGroups tells each member of a group how many there are, and how to know those of the same commit.
func joinGroups(rollouts []*api.FissionRollout) {
	type key struct{ namespace, prefix, suffix, name string }
	groups := map[key][]*api.FissionRollout{}
	for _, r := range rollouts {
		prefix, suffix := r.Spec.Function.Affixes()
		k := key{r.Namespace, prefix, suffix, r.Spec.Function.Annotation(api.AnnotationGroup)}
		if k.name != "" {
			groups[k] = append(groups[k], r)
		}
	}
	for k, members := range groups {
		slices.SortFunc(members, func(a, b *api.FissionRollout) int { return cmp.Compare(a.Name, b.Name) })
		group := &api.Group{Name: k.name, Size: len(members)}
		for _, r := range members {
			group.Digest = api.Digest(group.Digest, r.Digest())
			if generator := preview.Owner(r.Spec.Function); generator != "" {
				group.Generators = append(group.Generators, generator)
			}
		}
		slices.Sort(group.Generators)
		group.Generators = slices.Compact(group.Generators)
		for _, r := range members {
			r.Spec.Group = group
		}
	}
}

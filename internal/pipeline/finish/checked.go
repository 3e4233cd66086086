package finish

import (
	"context"

	"github.com/fission-krm/fission-krm/internal/checks"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/node"
	"github.com/fission-krm/fission-krm/internal/pipeline/model"
)

// RenameChecked gives a new name to each Function or Environment copy of a checked rollout that kustomize has
// changed: by a patch, an image or the name of a ConfigMap. Else the change would reach the Function that serves, unchecked.
type RenameChecked struct{}

// Apply implements model.Step.
func (RenameChecked) Apply(_ context.Context, s *model.Set) error {
	var functions, environments []*model.Object
	for _, fn := range s.OfKind(fission.Function) {
		if !fn.IsHashed() || !isChecked(fn) {
			continue
		}
		functions = append(functions, fn)
		env, _ := s.Follow(fn, fission.Environment)
		if env != nil && env.IsEnvironmentCopy() {
			environments = append(environments, env)
		}
	}
	for _, some := range [][]*model.Object{environments, functions} {
		renamed := map[fission.ID]fission.Object{}
		for _, o := range some {
			hasItsFirstName := o.AsGenerated != nil &&
				o.Annotation(fission.AnnotationHash) == o.AsGenerated.Annotation(fission.AnnotationHash)
			now := digest(o.Object)
			if hasItsFirstName && now != digest(o.AsGenerated.Object) {
				renamed[o.ID()] = o.Object
				rehash(o.Object, now)
				s.Alias(o, o.Name())
			}
		}
		for _, o := range s.All {
			follow(o.Object, renamed)
		}
	}
	return nil
}

func isChecked(fn *model.Object) bool { return fn.Annotation(checks.AnnotationChecked) != "" }

// digest covers what must not change in place. Like every hash in a name, it leaves out namespaces.
func digest(original fission.Object) string {
	o := fission.Object{Node: node.Clone(original.Node)}
	o.Move("")
	if o.Kind() == fission.Function && o.Executor() != fission.Poolmgr { // a Deployment takes these as it runs
		for _, field := range []string{"InvokeStrategy", "functionTimeout", "idletimeout"} {
			node.Delete(o.Spec(), field)
		}
	}
	return model.Hash("final object", node.String(string(o.Executor())), o.Spec(),
		node.Get(o.Node, "metadata", "labels"))
}

func rehash(o fission.Object, change string) {
	prefix, suffix := o.Affixes()
	hash := model.Hash("changed object", node.Strings(o.Annotation(fission.AnnotationHash), change))
	node.SetText(o.Node, prefix+o.BaseName(hash)+suffix, "metadata", "name")
	o.SetAnnotation(fission.AnnotationHash, hash)
}

func follow(o fission.Object, renamed map[fission.ID]fission.Object) {
	for _, link := range o.Links() {
		target, isRenamed := renamed[o.Target(link)]
		if !isRenamed {
			continue
		}
		hash, canary := target.Annotation(fission.AnnotationHash), o.Annotation(fission.AnnotationCanary)
		prefix, suffix := target.Affixes()
		if canary != "" &&
			link.Name() == prefix+target.BaseName(canary)+suffix {
			o.SetAnnotation(fission.AnnotationCanary, hash)
		}
		if o.Kind() == fission.WatchTrigger && o.IsHashed() { // Fission up to 1.24 ignores updates to these
			rehash(o, hash)
		}
		link.Rename(target.Name())
	}
}

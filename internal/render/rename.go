package render

import (
	"github.com/fission-krm/fission-krm/internal/checks"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/node"
	"github.com/fission-krm/fission-krm/internal/pipeline/model"
)

// A generator names an object before kustomize patches it, sets its image or renames its ConfigMap. Such a change
// would reach the Function that serves, unchecked. So with `rollout.check`, it gives the object a new name.

// asGenerated holds the digest of each checked object as a generator left it, by the hash in its name.
type asGenerated map[string]string

func (g asGenerated) record(objects []fission.Object) {
	functions, environments := checkedAmong(objects)
	for _, o := range append(functions, environments...) {
		g[o.Annotation(fission.AnnotationHash)] = digest(o)
	}
}

// checkedAmong returns the hashed Functions of a checked rollout, and the Environment copies that they run on.
func checkedAmong(objects []fission.Object) (functions, environments []fission.Object) {
	for _, o := range objects {
		if o.Kind() == fission.Function && o.IsHashed() && o.Annotation(checks.AnnotationChecked) != "" {
			functions = append(functions, o)
		}
	}
	if len(functions) == 0 {
		return nil, nil
	}
	for _, o := range fission.Referred(objects, functions) {
		if o.IsEnvironmentCopy() {
			environments = append(environments, o)
		}
	}
	return functions, environments
}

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

// renameChanged renames the checked objects that are no longer as they were generated, and what follows their names.
func (g asGenerated) renameChanged(objects []fission.Object) {
	functions, environments := checkedAmong(objects)
	for _, some := range [][]fission.Object{environments, functions} {
		renamed := map[reference]fission.Object{}
		for _, o := range some {
			hash, now := o.Annotation(fission.AnnotationHash), digest(o)
			if generated, isKnown := g[hash]; isKnown && generated != now {
				renamed[reference{o.Kind(), o.Namespace(), o.Name()}] = o
				rehash(o, now)
			}
		}
		for i := 0; i < len(objects) && len(renamed) > 0; i++ {
			follow(objects[i], renamed)
		}
	}
}

type reference struct {
	kind            fission.Kind
	namespace, name string
}

func rehash(o fission.Object, change string) {
	prefix, suffix := o.Affixes()
	hash := model.Hash("changed object", node.Strings(o.Annotation(fission.AnnotationHash), change))
	node.SetText(o.Node, prefix+o.BaseName(hash)+suffix, "metadata", "name")
	o.SetAnnotation(fission.AnnotationHash, hash)
}

func follow(o fission.Object, renamed map[reference]fission.Object) {
	for _, link := range o.Links() {
		target, isRenamed := renamed[reference{link.To, o.Namespace(), link.Name()}]
		if !isRenamed {
			continue
		}
		hash, canary := target.Annotation(fission.AnnotationHash), o.Annotation(fission.AnnotationCanary)
		if prefix, suffix := target.Affixes(); canary != "" &&
			link.Name() == prefix+target.BaseName(canary)+suffix {
			o.SetAnnotation(fission.AnnotationCanary, hash)
		}
		if o.Kind() == fission.WatchTrigger && o.IsHashed() { // Fission up to 1.24 ignores updates to these
			rehash(o, hash)
		}
		link.Rename(target.Name())
	}
}

package generate

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/fission-krm/fission-krm/internal/leaf/node"
	"github.com/fission-krm/fission-krm/internal/rules/kustomization"
	"github.com/fission-krm/fission-krm/pkg/config"
	"github.com/fission-krm/fission-krm/pkg/fission"
)

// copyEnvironments makes the variables of poolmgr and newdeploy functions take
// effect. Released Fission reads those only from the Environment.
func (r *run) copyEnvironments() {
	for _, fn := range r.ofKind(fission.Function) {
		env, name := r.follow(fn, fission.Environment)
		needsCopy := fn.variables.wouldChange(env)
		if !needsCopy && fn.Generator() == "" {
			fn.variables = nil // nothing of ours stays on a hand-written Function that we leave as it is
		}
		original, roll := "", ""
		stableDeployment := fn.Executor() == fission.Newdeploy && fn.naming == config.Stable
		switch {
		case !needsCopy && env != nil && env.IsEnvironmentCopy():
			continue // its original is out of sight, so restore has left it as it was
		case !needsCopy:
			if stableDeployment && env != nil {
				roll = r.rollWith(fn, env)
			}
		case env == nil:
			r.problems.Errorf(fn.varsAt, "%s has variables, which Fission reads only from an Environment, and Environment %q is not in sight to copy; declare it under environments", fn, name)
		case stableDeployment:
			r.problems.Errorf(fn.varsAt, "%s has variables, which need an Environment of its own, and a stable newdeploy Function cannot change Environment; set `naming: hashed`, or put `env` on Environment %q", fn, env.logical)
		default:
			original = name
			node.SetText(fn.Spec(), r.copyEnvironment(fn, env).Name(), "environment", "name")
		}
		fn.SetAnnotation(annotationEnvironment, original)
		fn.SetAnnotation(annotationVariables, strings.Join(slices.Sorted(maps.Keys(fn.variables)), ","))
		fn.SetAnnotation(annotationRoll, roll)
	}
}

func (r *run) copyEnvironment(fn, env *object) *object {
	if strings.Contains(node.Text(env.Spec(), "runtime", "image"), "/binary-env") {
		r.problems.Warnf(fn.varsAt, "%s: Fission's binary runtime starts code without the pod's variables; read a mounted Secret or ConfigMap instead", fn)
	}
	c := r.newObject(fission.APIVersion, fission.Environment, env.logical, fn.Namespace(), node.Bare(env.Spec()))
	var selfLinks []fission.Link
	for _, link := range c.Links() {
		if link.Self && slices.Contains(env.names(), link.Name()) {
			link.Rename(env.logical)
			selfLinks = append(selfLinks, link)
		}
	}
	node.Delete(c.Spec(), "builder")
	poolSize := 0
	if fn.Executor() == fission.Poolmgr {
		poolSize = 1
	}
	node.Set(c.Spec(), node.Int(poolSize), "poolsize")
	setEnvironmentVariables(c, fn.variables)
	labels := node.Get(env.Node, "metadata", "labels")
	if labels != nil {
		node.Set(c.Node, node.Bare(labels), "metadata", "labels")
	}
	c = r.addDerived(c, fn, env, hashOf("environment", node.String(env.logical), c.Spec(), labelsOf(env)))
	for _, link := range selfLinks {
		link.Rename(c.Name())
	}
	return c
}

// rollWith makes a stable newdeploy Function roll when its Environment's
// variables change, which Fission does not do by itself. It does roll when a
// Function's ConfigMaps change. It returns the name of the one that it adds.
func (r *run) rollWith(fn, env *object) string {
	vars := environmentVariables(env)
	if vars == nil {
		return ""
	}
	hash := hashOf("variables", node.String(env.logical), vars)
	configMap := r.newObject("v1", fission.ConfigMap, env.logical+"-vars", fn.Namespace(), nil)
	node.Set(configMap.Node, node.Map(node.S("hash", hash)), "data")
	name := r.addDerived(configMap, fn, env, hash).Name()
	node.Append(fn.Spec(), node.Map(node.S("name", name), node.S("namespace", fn.Namespace())), "configmaps")
	return name
}

// addDerived names and adds an object that is made from env for fn. If an equal one is there, it returns that.
func (r *run) addDerived(o, fn, env *object, hash string) *object {
	o.at, o.prefix, o.suffix, o.kind = fn.at, env.prefix, env.suffix, o.Kind()
	o.setHash(hash)
	others := r.named[alias{o.kind, o.Name()}]
	switch i := slices.IndexFunc(others, func(other *object) bool { return other.Name() == o.Name() && other.Namespace() == o.Namespace() }); {
	case i < 0:
		o.SetAnnotation(fission.AnnotationGenerator, cmp.Or(fn.owner, r.Config.Metadata.Name))
		r.add(o, o.base)
	case others[i].dropped: // by restore. It stays in its file, and keeps what kustomize has done to it
		o = others[i]
		o.dropped = false
	default:
		return others[i]
	}
	for key, value := range node.Entries(env.Node, "metadata", "annotations") {
		if isInherited(key.Value) {
			o.SetAnnotation(key.Value, value.Value)
		}
	}
	return o
}

// isInherited reports whether an Environment's annotation is true of what is made from it.
func isInherited(key string) bool {
	domain, _, _ := strings.Cut(key, "/")
	ofHost := kustomization.IsHostAnnotation(key)
	return key == kustomization.Prefixes || key == kustomization.Suffixes || !ofHost && domain != config.Group && key != fluxPrune && key != argoWave
}

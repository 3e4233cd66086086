package generate

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/fission-krm/fission-krm/internal/kustomization"
	"github.com/fission-krm/fission-krm/internal/node"
	"github.com/fission-krm/fission-krm/pkg/config"
	"github.com/fission-krm/fission-krm/pkg/fission"
)

// variables maps names to entries of a container's env. nil removes a variable.
type variables map[string]*node.Node

func (r *run) resolveVariables(v config.Variables, at config.Location) variables {
	if v.EnvFile.Text != "" {
		r.envFiles = append(r.envFiles, v.EnvFile.Position())
	}
	resolved, err := v.Resolve(r.Root)
	r.problems.AddError(cmp.Or(v.EnvFile.Position(), at.Position()), err)
	return toVariables(resolved)
}

func toVariables(values map[string]*config.EnvValue) variables {
	keyRef := func(field string, ref *config.KeyRef) node.Field {
		n := node.Map(node.S("name", ref.Name), node.S("key", ref.Key))
		if ref.Optional {
			node.Set(n, node.Bool(true), "optional")
		}
		return node.F("valueFrom", node.Map(node.F(field, n)))
	}
	vars := make(variables, len(values))
	for name, v := range values {
		switch {
		case v == nil:
			vars[name] = nil
		case v.SecretKeyRef != nil:
			vars[name] = node.Map(node.S("name", name), keyRef("secretKeyRef", v.SecretKeyRef))
		case v.ConfigMapKeyRef != nil:
			vars[name] = node.Map(node.S("name", name), keyRef("configMapKeyRef", v.ConfigMapKeyRef))
		default:
			vars[name] = node.Map(node.S("name", name), node.S("value", v.Value))
		}
	}
	return vars
}

// setVariables gives a Function variables. A container function has a pod of its
// own to hold them; the others wait for copyEnvironments.
func (r *run) setVariables(fn *object, v config.Variables, at config.Location) {
	vars := r.resolveVariables(v, at)
	if containers := podContainers(fn); len(containers) > 0 {
		vars.applyTo(containers[:1])
		return
	}
	if len(vars) > 0 {
		if fn.variables == nil {
			fn.variables = variables{}
		}
		maps.Copy(fn.variables, vars)
		fn.varsAt = at.Field("env").Position()
	}
}

// podContainers returns the containers of a container function.
func podContainers(fn *object) []*node.Node {
	if fn.Executor() != fission.Container {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(node.Items(fn.Spec(), "podspec", "containers")), func(c *node.Node) bool { return !node.IsMap(c) })
}

func runtimeContainers(env *object) []*node.Node { return env.RuntimeContainers(env.names()...) }

// names returns all that the object is called, or has been.
func (o *object) names() []string {
	return append(kustomizeList(o.Object, kustomization.PreviousNames), o.Name(), o.base, o.logical)
}

func findVariable(containers []*node.Node, name string) *node.Node {
	for _, c := range containers {
		for _, v := range node.Items(c, "env") {
			if node.Text(v, "name") == name {
				return v
			}
		}
	}
	return nil
}

func setEnvironmentVariables(env *object, vars variables) {
	for name, v := range vars {
		if v != nil && findVariable(runtimeContainers(env), name) == nil {
			node.Default(env.Spec(), node.Map(node.S("name", "")), "runtime", "container")
		}
	}
	vars.applyTo(runtimeContainers(env))
}

// applyTo replaces each variable where it is, since Fission fails on a
// duplicate, and adds new ones to the first container. New references go before
// all plain values, which can then use them as $(NAME).
func (vars variables) applyTo(containers []*node.Node) {
	isReference := func(v *node.Node) bool { return node.Get(v, "valueFrom") != nil }
	for _, name := range slices.Sorted(maps.Keys(vars)) {
		v, old := vars[name], findVariable(containers, name)
		if v != nil && old != nil && (isReference(old) || !isReference(v)) {
			if node.Canonical(old) != node.Canonical(v) {
				old.Content = node.Clone(v).Content
			}
			continue
		}
		for _, c := range containers {
			node.DeleteItems(c, func(v *node.Node) bool { return node.Text(v, "name") == name }, "env")
		}
		if v == nil || len(containers) == 0 {
			continue
		}
		list := slices.Clone(node.Items(containers[0], "env"))
		at := slices.IndexFunc(list, func(v *node.Node) bool { return !isReference(v) })
		if at < 0 || !isReference(v) {
			at = len(list)
		}
		node.Set(containers[0], node.List(slices.Insert(list, at, node.Clone(v))...), "env")
	}
}

// wouldChange is false if vars only removes what env, which may be nil, does not have.
func (vars variables) wouldChange(env *object) bool {
	for name, v := range vars {
		if v != nil || env != nil && findVariable(runtimeContainers(env), name) != nil {
			return true
		}
	}
	return false
}

// environmentVariables returns all that decides the variables of an Environment's runtime, or nil.
func environmentVariables(env *object) *node.Node {
	all := node.List()
	for _, c := range runtimeContainers(env) {
		all.Content = slices.Concat(all.Content, node.Items(c, "env"), node.Items(c, "envFrom"))
	}
	if len(all.Content) == 0 {
		return nil
	}
	return all
}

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
	ofHost := strings.HasSuffix(domain, "config.kubernetes.io") || strings.HasSuffix(domain, "config.k8s.io") || strings.HasSuffix(domain, "kpt.dev")
	return key == kustomization.Prefixes || key == kustomization.Suffixes || !ofHost && domain != config.Group && key != fluxPrune && key != argoWave
}

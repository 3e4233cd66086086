package generate

import (
	"cmp"
	"maps"
	"slices"

	"github.com/fission-krm/fission-krm/internal/leaf/node"
	"github.com/fission-krm/fission-krm/internal/rules/kustomization"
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

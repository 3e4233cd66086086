package model

import (
	"maps"
	"slices"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/render/config"
	"github.com/fission-krm/fission-krm/internal/support/node"
)

// Variables maps names to entries of a container's env. nil removes a variable.
type Variables map[string]*node.Node

// NewVariables converts those of a config.
func NewVariables(values map[string]*config.EnvValue) Variables {
	keyRef := func(field string, ref *config.KeyRef) node.Field {
		n := node.Map(node.S("name", ref.Name), node.S("key", ref.Key))
		if ref.Optional {
			node.Set(n, node.Bool(true), "optional")
		}
		return node.F("valueFrom", node.Map(node.F(field, n)))
	}
	vars := make(Variables, len(values))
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

// FindVariable returns the entry of that name in the env of some containers, or nil.
func FindVariable(containers []*node.Node, name string) *node.Node {
	for _, c := range containers {
		for _, v := range node.Items(c, "env") {
			if node.Text(v, "name") == name {
				return v
			}
		}
	}
	return nil
}

// ApplyTo replaces each variable where it is, since Fission fails on a
// duplicate, and adds new ones to the first container. New references go before
// all plain values, and each variable after those that it uses as $(NAME).
func (vars Variables) ApplyTo(containers []*node.Node) {
	if len(vars) > 0 {
		defer orderByUse(containers)
	}
	isReference := func(v *node.Node) bool { return node.Get(v, "valueFrom") != nil }
	for _, name := range slices.Sorted(maps.Keys(vars)) {
		v, old := vars[name], FindVariable(containers, name)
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

// orderByUse moves each variable that uses a later one to just after that, since Kubernetes expands only those
// that it has seen. Fission joins the containers' lists. Variables that use each other are left for validation.
func orderByUse(containers []*node.Node) {
	unseen := map[string]bool{}
	for _, c := range containers {
		for _, v := range node.Items(c, "env") {
			unseen[node.Text(v, "name")] = true
		}
	}
	isReady := func(v *node.Node) bool {
		return !slices.ContainsFunc(fission.UsedVariables(v), func(name string) bool { return unseen[name] })
	}
	var waiting []*node.Node
	lists := make([][]*node.Node, len(containers))
	for i, c := range containers {
		for _, v := range node.Items(c, "env") {
			waiting = append(waiting, v)
			for next := slices.IndexFunc(waiting, isReady); next >= 0; next = slices.IndexFunc(waiting, isReady) {
				lists[i] = append(lists[i], waiting[next])
				delete(unseen, node.Text(waiting[next], "name"))
				waiting = slices.Delete(waiting, next, next+1)
			}
		}
	}
	for i, c := range containers {
		if len(waiting) == 0 && !slices.Equal(lists[i], node.Items(c, "env")) {
			node.Set(c, node.List(lists[i]...), "env")
			node.DeleteIfEmpty(c, "env")
		}
	}
}

// SetVariables changes the variables of an Environment's runtime.
func (o *Object) SetVariables(vars Variables) {
	for name, v := range vars {
		if v != nil && FindVariable(o.RuntimeContainers(o.Names()...), name) == nil {
			node.Default(o.Spec(), node.Map(node.S("name", "")), "runtime", "container")
		}
	}
	vars.ApplyTo(o.RuntimeContainers(o.Names()...))
}

// EachVariable visits the entries of every env below n.
func EachVariable(n *node.Node, visit func(*node.Node)) {
	for _, variable := range node.Items(n, "env") {
		visit(variable)
	}
	for i := 0; n != nil && i < len(n.Content); i++ {
		EachVariable(n.Content[i], visit)
	}
}

// MarkFromEnvFile notes that a variable's value may be secret.
func (s *Set) MarkFromEnvFile(name string) {
	if s.FromEnvFiles == nil {
		s.FromEnvFiles = map[string]bool{}
	}
	s.FromEnvFiles[name] = true
}

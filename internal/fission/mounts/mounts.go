// Package mounts knows the paths under which a function's code looks for its Secrets and ConfigMaps.
// Fission puts each at /secrets/NAMESPACE/NAME or /configs/NAMESPACE/NAME, so a rename moves it away from the code.
package mounts

import (
	"fmt"
	"slices"

	"github.com/fission-krm/fission-krm/internal/fission"
)

// Mount is a Secret or ConfigMap that a Function gets as files.
type Mount struct {
	Function fission.Object
	fission.Link
	// IsCodeAtHand is false for an archive that is only published, and so may name any path.
	IsCodeAtHand bool
	// Named holds the paths in the function's code and variables.
	Named []Path
}

// Path is a directory that code names. Its namespace may be an expression.
type Path struct{ Top, Namespace, Name string }

func (p Path) String() string { return "/" + p.Top + "/" + p.Namespace + "/" + p.Name }

func topOf(kind fission.Kind) string {
	if kind == fission.Secret {
		return "secrets"
	}
	return "configs"
}

// LinksOf returns the links of a Function that become files. A container function gets variables instead.
func LinksOf(fn fission.Object) []fission.Link {
	if fn.Kind() != fission.Function || fn.Executor() == fission.Container {
		return nil
	}
	return slices.DeleteFunc(fn.Links(), func(link fission.Link) bool {
		return link.Field != "spec.secrets.name" && link.Field != "spec.configmaps.name"
	})
}

// PathTo returns the path under which the code looks for an object of the mount's kind.
func (m Mount) PathTo(name string) (Path, bool) {
	i := slices.IndexFunc(m.Named, func(p Path) bool { return p.Top == topOf(m.To) && p.Name == name })
	if i < 0 {
		return Path{}, false
	}
	return m.Named[i], true
}

// CheckNamespace fails if the code looks for the mount only in other namespaces. It takes default for one that
// the deployer may yet replace.
func (m Mount) CheckNamespace(namespace string) error {
	name, _ := fission.CutKustomizeHash(m.Name())
	wrong, isNamed := m.PathTo(name)
	isRight := func(p Path) bool {
		fitsNamespace := p.Namespace == namespace || fission.CheckName(p.Namespace) != nil
		return p.Top == wrong.Top && p.Name == name && fitsNamespace
	}
	if !isNamed || namespace == "" || namespace == "default" || slices.ContainsFunc(m.Named, isRight) {
		return nil
	}
	return fmt.Errorf("%s: its code reads %s, and in the namespace %s Fission mounts that at %s; "+
		"have the code take the path from a variable, and set that for this namespace, as in `env: {NAME: %[4]s}`",
		m.Function, wrong, namespace, Path{wrong.Top, namespace, name})
}

// Moved is the error for a mount that kustomize renames away from a path in the code.
func (m Mount) Moved(old Path, fix string) error {
	keyRef := "secretKeyRef"
	if m.To == fission.ConfigMap {
		keyRef = "configMapKeyRef"
	}
	return fmt.Errorf("%s: its code reads %s, and kustomize renames %s %s, which moves that path; %s, "+
		"or pass the value in a variable, as in `env: {NAME: {%s: {name: %[4]s, key: KEY}}}`", m.Function, old, m.To,
		old.Name, fix, keyRef)
}

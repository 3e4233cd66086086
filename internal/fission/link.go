package fission

import (
	"slices"
	"strings"
	"sync"

	"sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/fission-krm/fission-krm/internal/support/node"
)

// Link is one place where an object names another.
type Link struct {
	// To is the kind that is named.
	To Kind
	// Field is a path such as spec.environment.name.
	Field string
	// Self means that the field is a container's name, which must follow the object's own.
	Self bool
	// HasNamespace means that a namespace is written beside the name.
	HasNamespace bool

	name, holder *yaml.Node
}

// Name returns the name that is referred to.
func (l Link) Name() string { return l.name.Value }

// Rename changes the name that is referred to.
func (l Link) Rename(name string) { node.Retext(l.name, name) }

// Namespace returns the namespace beside the name, or "".
func (l Link) Namespace() string {
	if !l.HasNamespace {
		return ""
	}
	return node.Text(l.holder, "namespace")
}

// Links returns the places where the object names another.
func (o Object) Links() []Link {
	return referencesFrom()[o.Kind()].collect(o.Node, nil)
}

// Link returns the object's first link to another of the given kind.
func (o Object) Link(to Kind) (Link, bool) {
	for _, link := range o.Links() {
		if link.To == to && !link.Self {
			return link, true
		}
	}
	return Link{}, false
}

// Referred returns those of the objects that any of from names.
func Referred(objects, from []Object) []Object {
	named := map[ID]bool{}
	for _, o := range from {
		for _, link := range o.Links() {
			named[ID{link.To, o.Namespace(), link.Name()}] = true
			named[ID{link.To, "", link.Name()}] = true // the deployer will choose its namespace
		}
	}
	return slices.DeleteFunc(slices.Clone(objects), func(o Object) bool {
		return !named[o.ID()]
	})
}

// step is the table as a tree of keys, so that one look at an absent podspec rules out all that is below it.
type step struct {
	key   string
	below []*step
	link  *Link // at the end of a path
	keys  bool
}

var referencesFrom = sync.OnceValue(func() map[Kind]*step {
	roots := map[Kind]*step{}
	for _, ref := range references() {
		if roots[ref.from] == nil {
			roots[ref.from] = &step{}
		}
		s := roots[ref.from]
		for _, key := range ref.keysOfPath() {
			i := slices.IndexFunc(s.below, func(next *step) bool { return next.key == key })
			if i < 0 {
				i, s.below = len(s.below), append(s.below, &step{key: key})
			}
			s = s.below[i]
		}
		s.keys, s.link = ref.keys, &Link{
			To: ref.to, Field: strings.Join(ref.keysOfPath(), "."), Self: ref.self, HasNamespace: ref.hasNamespace,
		}
	}
	return roots
})

func (s *step) collect(holder *yaml.Node, links []Link) []Link {
	if s == nil {
		return nil
	}
	for _, item := range node.Items(holder) {
		links = s.collect(item, links)
	}
	for _, next := range s.below {
		if next.key == "*" {
			for _, value := range node.Entries(holder) {
				links = next.collect(value, links)
			}
			continue
		}
		n := node.Get(holder, next.key)
		switch {
		case n == nil:
		case next.link == nil:
			links = next.collect(n, links)
		case next.keys:
			for key := range node.Entries(n) {
				links = append(links, next.link.at(holder, key))
			}
		case n.Value != "":
			links = append(links, next.link.at(holder, n))
		}
	}
	return links
}

func (l Link) at(holder, name *yaml.Node) Link {
	l.holder, l.name = holder, name
	return l
}

// namespacePaths returns where objects of a kind hold a namespace, without the final key.
func namespacePaths(kind Kind) (paths []string) {
	for _, ref := range references() {
		if ref.from == kind && ref.hasNamespace {
			paths = append(paths, strings.TrimSuffix(ref.path, "/name"))
		}
	}
	if kind == WatchTrigger { // the namespace to watch, which Fission wants to be the trigger's
		paths = append(paths, "spec")
	}
	return paths
}

// SetNamespace sets the namespace of the object, and of each of its nested
// references that is empty or for which follows returns true. Fission does not
// default a nested namespace: it admits an empty one, and then fails to find the object.
func (o Object) SetNamespace(namespace string, follows func(old string) bool) {
	node.SetText(o.Node, namespace, "metadata", "namespace")
	for _, path := range namespacePaths(o.Kind()) {
		n := node.Get(o.Node, strings.Split(path, "/")...)
		for _, holder := range append([]*yaml.Node{n}, node.Items(n)...) {
			old := node.Text(holder, "namespace")
			if node.IsMap(holder) &&
				(old == "" || follows != nil && follows(old)) {
				node.SetText(holder, namespace, "namespace")
			}
		}
	}
}

// Move puts the object and all its nested references in a namespace.
func (o Object) Move(namespace string) {
	o.SetNamespace(namespace, func(string) bool { return true })
}

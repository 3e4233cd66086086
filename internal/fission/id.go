package fission

import (
	"cmp"
	"slices"
	"strings"
)

// ID is an object's identity.
type ID struct {
	Kind      Kind
	Namespace string
	Name      string
}

func (id ID) String() string {
	return string(id.Kind) + " " + strings.TrimPrefix(id.Namespace+"/"+id.Name, "/")
}

// WithName returns the ID of another object of the same kind and namespace.
func (id ID) WithName(name string) ID {
	id.Name = name
	return id
}

// InAnyNamespace returns the ID without its namespace, as a key for all the objects of that kind and name.
func (id ID) InAnyNamespace() ID {
	id.Namespace = ""
	return id
}

// OrInDefault returns the ID with the namespace default if it has none, which is how kustomize compares them.
func (id ID) OrInDefault() ID {
	id.Namespace = cmp.Or(id.Namespace, "default")
	return id
}

// ID returns the object's identity.
func (o Object) ID() ID { return ID{o.Kind(), o.Namespace(), o.Name()} }

// Target returns the identity of what one of the object's links names.
func (o Object) Target(link Link) ID {
	return ID{link.To, cmp.Or(link.Namespace(), o.Namespace()), link.Name()}
}

// Targets returns the identities of what the object refers to.
func (o Object) Targets() (ids []ID) {
	for _, link := range o.Links() {
		if !link.Self {
			ids = append(ids, o.Target(link))
		}
	}
	return ids
}

// Refers returns the identity of the first object of a kind that the object refers to, or the zero ID.
func (o Object) Refers(to Kind) ID {
	link, ok := o.Link(to)
	if !ok {
		return ID{}
	}
	return o.Target(link)
}

// Namespaces returns those that hold any of Fission's objects.
func Namespaces(objects []Object) (namespaces []string) {
	for _, o := range objects {
		if o.IsFission() && !slices.Contains(namespaces, o.Namespace()) {
			namespaces = append(namespaces, o.Namespace())
		}
	}
	return namespaces
}

package generate

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/fission-krm/fission-krm/internal/leaf/node"
	"github.com/fission-krm/fission-krm/internal/rules/kustomization"
	"github.com/fission-krm/fission-krm/pkg/config"
	"github.com/fission-krm/fission-krm/pkg/diag"
	"github.com/fission-krm/fission-krm/pkg/fission"
)

// What a run records on objects, so that a later run can undo it.
const (
	// annotationRebuild is a Package's `rebuild`, which its name depends on.
	annotationRebuild = "fission-krm.dev/rebuild"
	// annotationEnvironment is the Environment that a Function's own is a copy of.
	annotationEnvironment = "fission-krm.dev/environment"
	// annotationVariables lists the variables that a Function sets or removes in that copy.
	annotationVariables = "fission-krm.dev/variables"
	// annotationRoll is the ConfigMap that was added to roll a stable Function.
	annotationRoll = "fission-krm.dev/roll"
	// annotationNamedBy is the generator that hashed the name of a hand-written Function.
	annotationNamedBy = "fission-krm.dev/named-by"
	// annotationOriginalNames holds the references of a hand-written object as its author wrote them.
	annotationOriginalNames = "fission-krm.dev/original-names"
)

// object is a Kubernetes object, with what a run knows about it.
type object struct {
	fission.Object
	kind    fission.Kind
	at      diag.Position
	isInput bool
	dropped bool

	// The name is prefix + base + suffix. base is the logical name, with a hash if it has one.
	logical, base  string
	prefix, suffix string

	naming    config.Naming // of a Function
	variables variables     // of a Function, until copyEnvironments
	varsAt    diag.Position
	owner     string   // the generator of what is made for a Function, if that is not this one
	overlaid  bool     // as in config.LockItem
	code      *pending // of a Package, until pack
}

// objects finds an object by any name that it has had. References are written
// with logical names, and under kustomize they keep an old name until the whole build ends.
type objects struct {
	all   []*object
	named map[alias][]*object
}

type alias struct {
	kind fission.Kind
	name string
}

func (s *objects) add(o *object, aliases ...string) {
	o.kind = o.Kind()
	s.all = append(s.all, o)
	s.alias(o, append(aliases, o.Name())...)
}

func (s *objects) alias(o *object, names ...string) {
	if s.named == nil {
		s.named = map[alias][]*object{}
	}
	for _, name := range names {
		if key := (alias{o.kind, name}); !slices.Contains(s.named[key], o) {
			s.named[key] = append(s.named[key], o)
		}
	}
}

func (s *objects) ofKind(kind fission.Kind) (matching []*object) {
	for _, o := range s.all {
		if o.kind == kind && !o.dropped {
			matching = append(matching, o)
		}
	}
	return matching
}

// find returns the object that from means by a name, or nil if none is in sight.
// Of several, as when one base is included twice, it takes the closest relative.
func (s *objects) find(from *object, kind fission.Kind, namespace, name string) *object {
	namespace = cmp.Or(namespace, from.Namespace())
	var best *object
	bestScore := -1
	for _, o := range s.named[alias{kind, name}] {
		if o.dropped || namespace != "" && o.Namespace() != "" && o.Namespace() != namespace {
			continue
		}
		score := 0
		for _, closer := range []bool{o.prefix == from.prefix && o.suffix == from.suffix, o.Generator() == from.Generator(), o.Name() == name} {
			if score *= 2; closer {
				score++
			}
		}
		if score > bestScore {
			best, bestScore = o, score
		}
	}
	return best
}

// follow returns the Environment or Package that from names, and the name it uses.
func (s *objects) follow(from *object, kind fission.Kind) (*object, string) {
	link, ok := from.Link(kind)
	if !ok {
		return nil, ""
	}
	return s.find(from, kind, link.Namespace(), link.Name()), link.Name()
}

// newObject returns an object of this generator.
func (r *run) newObject(apiVersion string, kind fission.Kind, name, namespace string, spec *node.Node) *object {
	annotations := node.Map(node.S(fission.AnnotationGenerator, r.Config.Metadata.Name), node.S(fission.AnnotationName, name))
	return &object{logical: name, base: name, Object: fission.Object{Node: node.Map(
		node.S("apiVersion", apiVersion),
		node.S("kind", string(kind)),
		node.F("metadata", node.Map(node.S("name", name), node.S("namespace", namespace), node.F("annotations", annotations))),
		node.F("spec", spec),
	)}}
}

// declareObject adds a Fission object that is written at the given place.
func (r *run) declareObject(kind fission.Kind, name, namespace string, spec *node.Node, at diag.Position) *object {
	o := r.newObject(fission.APIVersion, kind, name, namespace, spec)
	o.at = at
	r.add(o)
	return o
}

// placeInNamespaces gives every new object and every nested reference its namespace.
func (r *run) placeInNamespaces() {
	forced := r.forcedNamespace()
	for _, o := range r.all {
		switch {
		case !o.IsFission() && o.Generator() == "":
		case forced != "":
			o.Move(forced)
		case !o.isInput:
			o.SetNamespace(cmp.Or(o.Namespace(), r.Namespace()), nil)
		case o.Namespace() != "":
			former := kustomizeList(o.Object, kustomization.PreviousNamespaces)
			o.SetNamespace(o.Namespace(), func(old string) bool { return slices.Contains(former, old) })
		}
	}
	for _, o := range r.all {
		for _, first := range r.named[alias{o.kind, o.logical}] {
			if first == o || o.isInput {
				break
			}
			if first.logical == o.logical && first.prefix+first.suffix == "" && first.Namespace() == o.Namespace() {
				fix := "rename one"
				if first.isInput && first.Generator() != "" {
					fix += fmt.Sprintf(", or if this config used to be called %q, delete what it generated under that name", first.Generator())
				}
				r.problems.Errorf(o.at, "%s is already declared by %s; %s", o, cmp.Or(first.at.String(), "an input object"), fix)
				o.dropped = true
				break
			}
		}
	}
}

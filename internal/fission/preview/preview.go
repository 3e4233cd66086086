// Package preview turns a project's objects into a copy that can run beside them, in the same namespace.
package preview

import (
	"cmp"
	"strings"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/fission/route"
	"github.com/fission-krm/fission-krm/internal/support/diag"
	"github.com/fission-krm/fission-krm/internal/support/node"
)

const (
	// Annotation is the name of the preview that an object belongs to.
	Annotation = "fission-krm.dev/preview"
	// AnnotationOwner stands for the generator on the preview's copy of a hand-written object.
	AnnotationOwner = "fission-krm.dev/preview-of"
)

// Owner returns the generator that may prune an object, or "" if none may.
func Owner(o fission.Object) string { return cmp.Or(o.Generator(), o.Annotation(AnnotationOwner)) }

// PathPrefix returns what a preview has put before a route, or "" if the trigger is of no preview.
func PathPrefix(trigger fission.Object) string {
	return strings.TrimSuffix("/"+trigger.Annotation(Annotation), "/")
}

// IsShared reports whether a preview only refers to an object, and has no copy of it.
func IsShared(o fission.Object) bool {
	if o.IsFission() {
		return o.Kind() == fission.Environment && !o.IsHashed()
	}
	return o.Generator() == ""
}

// IsOffByDefault reports whether an object acts by itself, so that a copy would repeat its work.
func IsOffByDefault(o fission.Object) bool {
	return o.Wave() == fission.TriggerWave && o.Kind() != fission.HTTPTrigger
}

// Preview is one to make.
type Preview struct {
	Name string
	// Generator owns the copies of hand-written objects.
	Generator string
	// Position, if set, says where an object is written.
	Position func(fission.Object) diag.Position
}

// Make renames and reroutes those of the objects that are not shared, and not of the preview yet. Their references
// must be to present names. Leaving out what is shared or off is for the caller.
func (p Preview) Make(objects []fission.Object) (problems diag.List) {
	if p.Position == nil {
		p.Position = func(fission.Object) diag.Position { return diag.Position{} }
	}
	renamed := map[fission.ID]string{}
	var copies []fission.Object
	for _, o := range objects {
		of := o.Annotation(Annotation)
		switch {
		case IsShared(o), of == p.Name:
		case of != "":
			problems.Errorf(p.Position(o), "%s is of the preview %q, and this is %q; name one preview", o, of, p.Name)
		default:
			before := o.ID().OrInDefault()
			o.AddSuffix("-" + p.Name)
			for _, echo := range o.Echoes(fission.EchoedName) { // or the preview could take the overlay's calls
				node.Retext(echo.Node, echo.Node.Value+"-"+p.Name)
			}
			renamed[before], copies = o.Name(), append(copies, o)
		}
	}
	for _, o := range copies {
		o.SetAnnotation(Annotation, p.Name)
		if o.Generator() == "" {
			o.SetAnnotation(AnnotationOwner, p.Generator)
		}
		if _, isTaken := renamed[o.ID().OrInDefault()]; isTaken {
			problems.Errorf(p.Position(o), "%s would be called %s in the preview, and would replace the project's own "+
				"%[2]s; give the preview another name", o, o.Name())
		}
		if o.Kind() == fission.HTTPTrigger {
			problems.Add(p.reroute(o)...)
		}
	}
	for _, o := range objects {
		for _, link := range o.Links() {
			if name, ok := renamed[o.Target(link).OrInDefault()]; ok {
				link.Rename(name)
			}
		}
	}
	return problems
}

func (p Preview) reroute(trigger fission.Object) (problems diag.List) {
	prefix := PathPrefix(trigger)
	if strings.HasPrefix(route.Path(trigger)+"/", prefix+"/") {
		problems.Errorf(p.Position(trigger), "the preview's routes go under %s, where %s has the route %s; "+
			"give the preview another name", prefix, trigger, route.Path(trigger))
	}
	if route.ShowsPrefix(trigger) {
		problems.Warnf(p.Position(trigger), "%s has keepPrefix, so in the preview its function sees paths that start "+
			"with %s; let it accept those, or set keepPrefix to false in the overlay", trigger, prefix)
	}
	problems.AddError(p.Position(trigger), route.AddPrefix(trigger, prefix))
	return problems
}

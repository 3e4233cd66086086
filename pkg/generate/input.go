package generate

import (
	"cmp"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/fission-krm/fission-krm/internal/leaf/node"
	"github.com/fission-krm/fission-krm/internal/rules/kustomization"
	"github.com/fission-krm/fission-krm/pkg/config"
	"github.com/fission-krm/fission-krm/pkg/fission"
)

func kustomizeList(o fission.Object, key string) []string { return splitList(o.Annotation(key)) }

func splitList(s string) []string {
	return strings.FieldsFunc(s, func(r rune) bool { return r == ',' })
}

// adopt takes in the input objects.
func (r *run) adopt(input []*yaml.RNode) {
	for _, view := range fission.View(input) {
		o := &object{Object: view, isInput: true}
		if r.Locate != nil {
			o.at = r.Locate(view)
		}
		if o.IsFission() {
			// An edit through an alias would change every place that shares it.
			r.problems.AddError(o.at, node.Flatten(o.Node))
		}
		if slices.Contains(fission.Kinds(), o.Kind()) && !node.IsMap(o.Spec()) { // every step counts on one
			r.problems.Errorf(o.at, "%s: needs a spec", o)
			r.incomplete = true
		}
		aliases := kustomizeList(view, kustomization.PreviousNames)
		o.logical = cmp.Or(o.Annotation(fission.AnnotationName), slices.Concat(aliases, []string{o.Name()})[0])
		o.base = fission.HashedName(o.logical, o.Annotation(fission.AnnotationHash))
		o.findAffixes()
		if !o.IsEnvironmentCopy() { // a copy shares its logical name with its original
			aliases = append(aliases, o.logical)
		}
		r.add(o, append(aliases, o.base)...)
		if o.kind == fission.Function {
			o.naming = r.inputNaming(o)
		}
	}
}

// findAffixes works out what kustomize has put around the name.
func (o *object) findAffixes() {
	outward := kustomizeList(o.Object, kustomization.Prefixes)
	slices.Reverse(outward)
	o.prefix, o.suffix = strings.Join(outward, ""), strings.Join(kustomizeList(o.Object, kustomization.Suffixes), "")
	if o.prefix+o.base+o.suffix == o.Name() {
		return
	}
	o.prefix, o.suffix = o.Affixes()
}

// inputNaming keeps a naming that another generator chose.
func (r *run) inputNaming(o *object) config.Naming {
	namedBy := o.Annotation(annotationNamedBy)
	switch {
	case o.IsHashed() && namedBy != r.Config.Metadata.Name:
		return config.Hashed
	case o.Generator() != "":
		return config.Stable
	}
	return cmp.Or(r.Config.Spec.Naming, config.Stable)
}

// restore undoes what earlier runs did to the input, so that this run starts
// from what they started from. Names need no undoing: find knows the old ones.
func (r *run) restore() {
	derived := map[*object]bool{}
	for _, o := range r.all {
		if !o.isInput || !o.IsFission() {
			continue
		}
		restoreLinks(o)
		if o.kind == fission.Function {
			o.owner = o.Generator()
			derived[r.restoreEnvironment(o)] = true
			derived[r.restoreConfigMaps(o)] = true
		}
	}
	for _, fn := range r.ofKind(fission.Function) {
		stillUsed, _ := r.follow(fn, fission.Environment)
		delete(derived, stillUsed)
	}
	for _, o := range r.all {
		o.dropped = o.dropped || derived[o]
	}
}

// restoreLinks leaves alone a reference that its author has changed since.
func restoreLinks(o *object) {
	for _, entry := range splitList(o.Annotation(annotationOriginalNames)) {
		written, original, _ := strings.Cut(entry, "=")
		for _, link := range o.Links() {
			if string(link.To)+"/"+link.Name() == written {
				link.Rename(original)
			}
		}
	}
}

// restoreEnvironment points fn back at the original of its Environment copy,
// and takes its variables along. It returns the copy, if that is in sight.
func (r *run) restoreEnvironment(fn *object) *object {
	original := fn.Annotation(annotationEnvironment)
	link, ok := fn.Link(fission.Environment)
	if original == "" || !ok { // any variables are removals, which an overlay may yet give something to remove
		fn.takeVariables(nil)
		return nil
	}
	envCopy, _ := r.follow(fn, fission.Environment)
	switch {
	case envCopy != nil && envCopy.IsEnvironmentCopy():
		if r.find(fn, fission.Environment, link.Namespace(), original) == nil {
			return nil
		}
		fn.owner = envCopy.Generator()
		fn.takeVariables(runtimeContainers(envCopy))
	case envCopy != nil || !isHashOf(link.Name(), original):
		return nil // its author has chosen another Environment
	}
	link.Rename(original)
	return envCopy
}

// takeVariables reads the variables that a Function is noted to set. Those that the containers lack, it removes.
func (o *object) takeVariables(containers []*node.Node) {
	o.variables, o.varsAt = variables{}, o.at
	for _, name := range splitList(o.Annotation(annotationVariables)) {
		o.variables[name] = findVariable(containers, name)
	}
}

// restoreConfigMaps removes the ConfigMap that rolls fn, and returns it if it is in sight.
func (r *run) restoreConfigMaps(fn *object) (configMap *object) {
	added := fn.Annotation(annotationRoll)
	if added == "" {
		return nil
	}
	node.DeleteItems(fn.Spec(), func(ref *node.Node) bool {
		if found := r.find(fn, fission.ConfigMap, "", node.Text(ref, "name")); found != nil && found.IsHashed() {
			configMap = found
			return true
		}
		return node.Text(ref, "name") == added
	}, "configmaps")
	return configMap
}

// relink points every reference at the present name of its target.
func (r *run) relink() {
	for _, o := range r.all {
		if o.dropped || !o.IsFission() {
			continue
		}
		var originals []string
		for _, link := range o.Links() {
			if !slices.Contains(fission.Kinds(), link.To) {
				continue // kustomize renames Secrets and ConfigMaps later, and relinks them itself
			}
			target := r.find(o, link.To, link.Namespace(), link.Name())
			if target == nil {
				r.checkLostLink(o, link)
			}
			if target == nil || link.Self && target != o || target.Name() == link.Name() {
				continue
			}
			if target.IsHashed() && !link.Self && o.Generator() == "" {
				originals = append(originals, string(link.To)+"/"+target.Name()+"="+link.Name())
			}
			link.Rename(target.Name())
		}
		slices.Sort(originals)
		o.SetAnnotation(annotationOriginalNames, strings.Join(slices.Compact(originals), ","))
	}
}

// checkLostLink reports a reference that an earlier run relinked, and whose target is now in another namespace.
func (r *run) checkLostLink(o *object, link fission.Link) {
	wasLinked := strings.Contains(o.Annotation(annotationOriginalNames)+",", "="+link.Name()+",")
	if elsewhere := r.named[alias{link.To, link.Name()}]; wasLinked && len(elsewhere) > 0 {
		r.problems.Errorf(o.at, "%s is in namespace %q, and %s, which it was linked to, is in %q; give both one namespace, here and in the config, and let no later function change it", o, o.Namespace(), elsewhere[0], elsewhere[0].Namespace())
	}
}

package transform

import (
	"context"
	"slices"
	"strings"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/render/pipeline/model"
)

// Relink points every reference at the present name of its target.
type Relink struct{}

// Apply implements model.Step.
func (Relink) Apply(_ context.Context, s *model.Set) error {
	for _, o := range s.All {
		if o.Dropped || !o.IsFission() {
			continue
		}
		var originals []string
		for _, link := range o.Links() {
			if !slices.Contains(fission.Kinds(), link.To) {
				continue // kustomize renames Secrets and ConfigMaps later, and relinks them itself
			}
			target := s.Find(o, link.To, link.Namespace(), link.Name())
			if target == nil {
				checkLostLink(s, o, link)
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
		o.SetAnnotation(model.AnnotationOriginalNames, strings.Join(slices.Compact(originals), ","))
	}
	return nil
}

// checkLostLink reports a reference that an earlier run relinked, and whose target is now in another namespace.
func checkLostLink(s *model.Set, o *model.Object, link fission.Link) {
	wasLinked := strings.Contains(o.Annotation(model.AnnotationOriginalNames)+",", "="+link.Name()+",")
	elsewhere := s.Named(link.To, link.Name())
	if wasLinked && len(elsewhere) > 0 {
		s.Problems.Errorf(o.At, "%s is in namespace %q, and %s, which it was linked to, is in %q; "+
			"give both one namespace, here and in the config, and let no later function change it", o, o.Namespace(),
			elsewhere[0], elsewhere[0].Namespace())
	}
}

package cluster

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fission-krm/fission-krm/internal/checks"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/preview"
)

// survey is a project beside one reading of its namespaces.
type survey struct {
	*Client
	objects  []fission.Object
	desired  map[fission.ID]fission.Object
	lineages map[lineage]bool
	all      []*live
	byID     map[fission.ID]*live
}

func (c *Client) newSurvey(ctx context.Context, objects []fission.Object) (_ *survey, err error) {
	s := &survey{
		Client: c, objects: c.inNamespace(objects), desired: map[fission.ID]fission.Object{}, lineages: map[lineage]bool{},
		byID: map[fission.ID]*live{},
	}
	for _, o := range s.objects {
		s.desired[o.ID()], s.lineages[lineageOf(o)] = o, preview.Owner(o) != ""
	}
	s.all, err = c.read(ctx, fissionNamespaces(s.objects), fission.Kinds()...)
	s.all = slices.DeleteFunc(s.all, func(l *live) bool { return l.isTerminating() || checks.IsTemporary(l.Object) })
	for _, l := range s.all {
		s.byID[l.id()] = l
	}
	return s, err
}

func (s *survey) isOurs(l *live) bool {
	return s.lineages[lineageOf(l.Object)] || s.desired[l.id()].Node != nil
}

// serving returns the project's Functions that get its requests. Of a name that no trigger leads to,
// that is the one which the project renders, or else the newest.
func (s *survey) serving() map[series][]*live {
	used, versions := inUse(s.all), map[series][]*live{}
	for _, l := range s.all {
		if l.Kind() == fission.Function && s.isOurs(l) {
			versions[seriesOf(l)] = append(versions[seriesOf(l)], l)
		}
	}
	for name, all := range versions {
		chosen := slices.DeleteFunc(slices.Clone(all), func(l *live) bool { return !used[l.id()] })
		if len(chosen) == 0 {
			chosen = slices.DeleteFunc(slices.Clone(all), func(l *live) bool { return s.desired[l.id()].Node == nil })
		}
		if len(chosen) == 0 {
			chosen = []*live{slices.MaxFunc(all, func(a, b *live) int { return a.created.Compare(b.created) })}
		}
		versions[name] = chosen
	}
	return versions
}

// Deployed returns the release of a project that a cluster runs now: Fission's objects and generated ConfigMaps,
// without the older Functions and Packages that are only waiting to be removed.
func (c *Client) Deployed(ctx context.Context, objects []fission.Object) (deployed []fission.Object, _ error) {
	s, err := c.newSurvey(ctx, objects)
	if err != nil {
		return nil, err
	}
	current, isNeeded := map[fission.ID]bool{}, map[fission.ID]bool{}
	for _, o := range s.objects {
		for _, id := range targets(o) {
			isNeeded[id] = true
		}
	}
	for _, functions := range s.serving() {
		for _, fn := range functions {
			current[fn.id()] = true
			for _, id := range targets(fn.Object) {
				current[id] = true
			}
		}
	}
	for _, l := range s.all {
		isVersioned := l.IsHashed() && l.Wave() != fission.TriggerWave
		isUnusedPackage := l.Kind() == fission.Package && s.desired[l.id()].Node != nil && !isNeeded[l.id()]
		if current[l.id()] = s.isOurs(l) && (current[l.id()] || !isVersioned || isUnusedPackage); current[l.id()] &&
			l.Kind() != fission.Package {
			deployed = append(deployed, l.Object)
		}
	}
	for _, namespace := range fissionNamespaces(s.objects) {
		add := func(u *unstructured.Unstructured) error { // with its archive, which a survey does not keep
			if o := view(u); current[o.ID()] && (o.IsFission() || o.Generator() != "") {
				deployed = append(deployed, o)
			}
			return nil
		}
		if err := c.list(ctx, fission.APIVersion, string(fission.Package), namespace, "", add); err != nil {
			return nil, err
		}
		if err := ignoreForbidden(c.list(ctx, "v1", string(fission.ConfigMap), namespace, "", add)); err != nil {
			return nil, err
		}
	}
	return deployed, nil
}

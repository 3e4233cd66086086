package status

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fission-krm/fission-krm/internal/cluster/apply"
	"github.com/fission-krm/fission-krm/internal/cluster/kubeapi"
	"github.com/fission-krm/fission-krm/internal/engine/api"
	"github.com/fission-krm/fission-krm/internal/engine/collect"
	"github.com/fission-krm/fission-krm/internal/engine/driver"
	"github.com/fission-krm/fission-krm/internal/engine/ledger"
	"github.com/fission-krm/fission-krm/internal/engine/rollout"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/fission/kube"
	"github.com/fission-krm/fission-krm/internal/fission/mounts"
	"github.com/fission-krm/fission-krm/internal/support/node"
)

// Cluster is a project beside the cluster that it is meant for.
type Cluster struct {
	Client  *kubeapi.Client
	Project *apply.Project
	Routers apply.Routers
}

// survey is one reading of the project's namespaces.
type survey struct {
	Cluster
	installations kubeapi.Installations
	now           *driver.Snapshot
	ledgers       map[fission.ID]*ledger.Ledger
	// ledgersErr says why those of `apply` cannot be read. Then only the triggers tell what serves.
	ledgersErr error
	desired    map[fission.ID]fission.Object
	// serving has the Functions that get each rollout's requests, the newest first.
	serving map[fission.ID][]*kube.Object
	// byID has the objects as a render would have them: without older releases, and without what the engine has done.
	byID map[fission.ID]*kube.Object
}

func (c Cluster) newSurvey(ctx context.Context) (_ *survey, err error) {
	s := &survey{
		Cluster: c, desired: map[fission.ID]fission.Object{}, byID: map[fission.ID]*kube.Object{},
		serving: map[fission.ID][]*kube.Object{},
	}
	for _, o := range c.Project.Objects {
		s.desired[o.ID()] = o
	}
	if s.installations, err = c.Client.Installations(ctx); err != nil {
		return nil, err
	}
	scope := driver.Scope{Namespaces: c.Project.Namespaces, Installations: s.installations}
	if s.now, err = scope.Take(ctx, c.Client); err != nil {
		return nil, err
	}
	s.ledgers = collect.Ledgers(s.now.Ledgers)
	for _, r := range c.Project.Rollouts {
		if s.ledgers[r.ID()] == nil && s.now.Object(r.ID()) == nil {
			s.ledgers[r.ID()], s.ledgersErr = s.now.LedgerOf(ctx, r)
		}
	}
	s.findServing()
	for _, o := range s.now.Objects {
		isIdle := o.Kind() == fission.Function && !slices.Contains(s.serving[collect.RolloutOf(o.Object)], o)
		if !o.IsTerminating && !api.IsTemporary(o.Object) && !isIdle {
			s.addAsRendered(o)
		}
	}
	return s, nil
}

// findServing goes by the triggers. Of a function that has none, it takes the stable Function.
func (s *survey) findServing() {
	isRouted := map[fission.ID]bool{}
	for _, o := range s.now.Objects {
		for _, id := range o.Targets() {
			isRouted[id] = isRouted[id] || o.Kind().IsTrigger() && !api.IsTemporary(o.Object)
		}
	}
	for _, o := range s.now.Objects {
		id := collect.RolloutOf(o.Object)
		if o.Kind() != fission.Function || s.serving[id] != nil {
			continue
		}
		all := slices.SortedFunc(slices.Values(s.now.FunctionsOf(id)), kube.NewestFirst)
		routed := slices.DeleteFunc(slices.Clone(all), func(fn *kube.Object) bool { return !isRouted[fn.ID()] })
		if len(routed) == 0 && len(all) > 0 {
			stated := node.Text(cmp.Or(s.now.Object(id), &kube.Object{}).Node, "status", "serving")
			if l := s.ledgers[id]; l != nil && l.Stable != 0 {
				stated = l.Revision(l.Stable).Function
			}
			at := slices.IndexFunc(all, func(fn *kube.Object) bool { return fn.Name() == stated })
			routed = []*kube.Object{all[max(0, at)]}
		}
		s.serving[id] = routed
	}
}

func (s *survey) addAsRendered(live *kube.Object) {
	o := *live
	if o.Kind() == fission.Function || o.Kind().IsTrigger() {
		o.Object = rollout.AsRendered(live.Object, func(name string) string {
			fn := s.now.Object(fission.ID{Kind: fission.Function, Namespace: live.Namespace(), Name: name})
			if fn == nil {
				return name
			}
			return cmp.Or(fn.Annotation(fission.AnnotationRendered), name)
		})
	}
	s.byID[o.ID()] = &o
	copied, rendered := s.now.Object(live.Refers(fission.Environment)), o.Refers(fission.Environment)
	if copied != nil && copied.ID() != rendered && s.now.Object(rendered) == nil { // only the rollout has held it
		env := *copied
		env.Object = mounts.WithoutVolumes(copied.Renamed(rendered.Name))
		s.byID[rendered] = &env
	}
}

func (s *survey) isOurs(o *kube.Object) bool {
	return s.Project.Owns(o.Object) || s.desired[o.ID()].Node != nil
}

// Deployed returns the release that the cluster runs now: Fission's objects and generated ConfigMaps, without the
// older Functions and Packages that are only waiting to be removed.
func (c Cluster) Deployed(ctx context.Context) (deployed []fission.Object, _ error) {
	s, err := c.newSurvey(ctx)
	if err != nil {
		return nil, err
	}
	isCurrent, isNeeded := map[fission.ID]bool{}, map[fission.ID]bool{}
	for _, o := range c.Project.Objects {
		for _, id := range o.Targets() {
			isNeeded[id] = true
		}
	}
	for _, fn := range s.byID {
		for _, id := range append(fn.Targets(), fn.ID()) {
			isCurrent[id] = isCurrent[id] || fn.Kind() == fission.Function && s.isOurs(fn)
		}
	}
	byName := func(a, b fission.ID) int { return cmp.Compare(a.String(), b.String()) }
	for _, id := range slices.SortedFunc(maps.Keys(s.byID), byName) {
		o := s.byID[id]
		isVersioned := o.IsHashed() && o.Wave() != fission.TriggerWave
		isUnusedPackage := o.Kind() == fission.Package && s.desired[id].Node != nil && !isNeeded[id]
		isCurrent[id] = o.IsFission() && s.isOurs(o) && (isCurrent[id] || !isVersioned || isUnusedPackage)
		if isCurrent[id] && o.Kind() != fission.Package {
			deployed = append(deployed, o.Object)
		}
	}
	add := func(u *unstructured.Unstructured) error { // with its archive, which a survey does not keep
		if o := kube.View(u); isCurrent[o.ID()] && (o.IsFission() || o.Generator() != "") {
			deployed = append(deployed, o)
		}
		return nil
	}
	for _, namespace := range c.Project.Namespaces {
		err := errors.Join(c.Client.Each(ctx, fission.Package, namespace, "", add),
			kubeapi.IgnoreForbidden(c.Client.Each(ctx, fission.ConfigMap, namespace, "", add)))
		if err != nil {
			return nil, err
		}
	}
	return deployed, nil
}

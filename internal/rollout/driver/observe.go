package driver

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fission-krm/fission-krm/internal/collect"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/kube"
	"github.com/fission-krm/fission-krm/internal/rollout"
	"github.com/fission-krm/fission-krm/internal/rollout/api"
)

// Reader is where the driver reads from: the controller's cache, or a Snapshot.
type Reader interface {
	// Get returns nil for an object that does not exist.
	Get(context.Context, fission.ID) (*kube.Object, error)
	Find(context.Context, Query) ([]*kube.Object, error)
	// Pods returns those of a Function.
	Pods(context.Context, types.UID) ([]corev1.Pod, error)
}

// Query asks for the objects that have one of Keys: for all of them, or for so many.
type Query struct {
	Kind           fission.Kind
	Namespace, Key string
	Limit          int
}

// Kinds returns those that a Reader must follow.
func Kinds() []fission.Kind { return append(fission.Kinds(), fission.Rollout) }

// Keys returns those that a Reader finds an object by.
func Keys(o fission.Object) []string { return slices.Compact([]string{"", Key(o)}) }

// Rollouts returns the rollouts of a namespace that are wanted: all, or those of some names.
func Rollouts(ctx context.Context, from Reader, namespace string, names ...string) (all []*api.FissionRollout, _ error) {
	if s, isSnapshot := from.(*Snapshot); isSnapshot {
		return s.Rollouts(ctx, namespace, names...)
	}
	var found []*kube.Object
	var err error
	if len(names) == 0 {
		found, err = from.Find(ctx, Query{Kind: fission.Rollout, Namespace: namespace})
	}
	for _, name := range names {
		o, getErr := from.Get(ctx, fission.ID{Kind: fission.Rollout, Namespace: namespace, Name: name})
		found, err = append(found, o), cmp.Or(err, getErr)
	}
	for _, o := range found {
		if o != nil && !o.IsTerminating {
			decoded, decodeErr := api.Decode(o.Object)
			all, err = append(all, decoded), cmp.Or(err, decodeErr)
		}
	}
	return all, err
}

// Key is what a Reader finds an object by: its rollout, or for a Package what its releases have in common.
func Key(o fission.Object) string {
	if o.Kind() == fission.Package && o.IsHashed() && o.Generator() != "" {
		return fmt.Sprint(collect.SeriesOf(o))
	}
	return api.RolloutOf(o)
}

// observeOwn reads what belongs to a rollout.
func (d *Driver) observeOwn(ctx context.Context, from Reader, r *api.FissionRollout) (seen rollout.Leftovers, _ error) {
	seen.State = rollout.State{Options: d.Options, Now: time.Now(), Rollout: r, Objects: map[fission.ID]*kube.Object{}}
	for _, kind := range append(fission.TriggerKinds(), fission.Function, fission.Environment) {
		found, err := from.Find(ctx, Query{Kind: kind, Namespace: r.Namespace, Key: r.Name})
		if err != nil {
			return seen, err
		}
		for _, o := range found {
			switch {
			case api.IsTemporary(o.Object):
				seen.Temporary = append(seen.Temporary, o)
			case kind == fission.Environment:
				seen.Copies = append(seen.Copies, o)
			case kind == fission.Function:
				seen.Functions = append(seen.Functions, o)
			default:
				seen.Triggers = append(seen.Triggers, o)
			}
		}
	}
	needs := rollout.Needs(r)
	for _, fn := range seen.Functions {
		needs = append(needs, fn.Refers(fission.Package), fn.Refers(fission.Environment))
	}
	rendered := fission.ID{}
	if r.Spec.Environment.Node != nil && r.Spec.Environment.IsEnvironmentCopy() {
		rendered = r.Spec.Function.Refers(fission.Environment)
	}
	needs = append(needs, rendered)
	var series []string
	for i := 0; i < len(needs); i++ { // it grows
		if needs[i].Name == "" || seen.Objects[needs[i]] != nil {
			continue
		}
		o, err := from.Get(ctx, needs[i])
		if err != nil {
			return seen, err
		}
		seen.Objects[needs[i]] = o
		if o != nil && o.Kind() == fission.Package {
			needs, series = append(needs, o.Refers(fission.Environment)), append(series, Key(o.Object))
		}
	}
	const applyTime = 10 * time.Second // what refers to it may be applied after it
	if plain := seen.Objects[rendered]; plain != nil && seen.Now.Sub(plain.Created) > applyTime {
		seen.Copies = append(seen.Copies, plain)
	}
	slices.Sort(series)
	for _, key := range slices.DeleteFunc(slices.Compact(series), func(key string) bool { return key == "" }) {
		packages, err := from.Find(ctx, Query{Kind: fission.Package, Namespace: r.Namespace, Key: key})
		if err != nil {
			return seen, err
		}
		seen.Packages = append(seen.Packages, packages...)
	}
	return seen, nil
}

// observe reads all that a decision depends on.
func (d *Driver) observe(
	ctx context.Context, from Reader, r *api.FissionRollout, m *memory,
) (seen rollout.Leftovers, err error) {
	progress := m.progress() // first, so that all else is at least as new
	if seen, err = d.observeOwn(ctx, from, r); err != nil {
		return seen, err
	}
	s := &seen.State
	s.Probes = progress
	for _, more := range []func(context.Context, Reader, *rollout.State) error{
		observeOthers, d.observePods, d.observeBuilders,
	} {
		if err := more(ctx, from, s); err != nil {
			return seen, err
		}
	}
	if s.WantsTraffic() {
		s.Traffic, s.TrafficErr = d.Prober.ReadTraffic(ctx, r)
	}
	return seen, nil
}

// observeOthers adds the triggers that the rollout wants and does not have yet, and the rollouts that it depends on.
func observeOthers(ctx context.Context, from Reader, s *rollout.State) error {
	var names []string
	if group := s.Rollout.Spec.Group; group != nil {
		names = slices.Clone(group.Members)
	}
	for _, wanted := range s.Rollout.Spec.Triggers {
		isOwn := slices.ContainsFunc(s.Triggers, func(o *kube.Object) bool { return o.ID() == wanted.ID() })
		if isOwn || !wanted.Kind().IsTrigger() {
			continue
		}
		trigger, err := from.Get(ctx, wanted.ID())
		if err != nil {
			return err
		}
		if trigger != nil {
			s.Triggers, names = append(s.Triggers, trigger), append(names, api.RolloutOf(trigger.Object))
		}
	}
	names = slices.DeleteFunc(names, func(name string) bool { return name == "" })
	if len(names) == 0 {
		return nil
	}
	others, err := Rollouts(ctx, from, s.Rollout.Namespace, names...)
	s.Others = map[string]*api.FissionRollout{}
	for _, other := range others {
		s.Others[other.Name] = other
	}
	return err
}

func (d *Driver) observePods(ctx context.Context, from Reader, s *rollout.State) (err error) {
	s.Pods = map[types.UID][]corev1.Pod{}
	for _, fn := range s.Functions {
		if s.Pods[fn.UID], err = from.Pods(ctx, fn.UID); err != nil {
			return err
		}
		for _, p := range s.Pods[fn.UID] {
			isServed := fn.Name() == s.Rollout.Status.Serving || s.Rollout.Status.Weight > 0
			if isServed && rollout.MayHaveGivenUp(p) && d.Prober.HasGivenUp(ctx, p) {
				s.GaveUp = append(s.GaveUp, p)
			}
		}
	}
	return nil
}

func (d *Driver) observeBuilders(ctx context.Context, from Reader, s *rollout.State) error {
	s.Builders = map[fission.ID]rollout.Builder{}
	for _, id := range rollout.Needs(s.Rollout) {
		pkg := s.Objects[id]
		if pkg == nil || pkg.BuildStatus() != "pending" || s.Objects[pkg.Refers(fission.Environment)] == nil {
			continue
		}
		env := s.Objects[pkg.Refers(fission.Environment)]
		installations, err := d.Client.Installations(ctx)
		if err != nil {
			return err
		}
		found, err := d.Client.ReadBuilder(ctx, env, installations)
		if kube.IgnoreForbidden(err) != nil {
			return err
		}
		builder := rollout.Builder{Builder: found}
		if found.IsLost {
			packages, err := from.Find(ctx, Query{Kind: fission.Package, Namespace: id.Namespace, Key: ""})
			builder.IsBusy = err != nil || slices.ContainsFunc(packages, func(other *kube.Object) bool {
				return other.BuildStatus() == "running" && other.Refers(fission.Environment) == env.ID()
			})
		}
		s.Builders[env.ID()] = builder
	}
	return nil
}

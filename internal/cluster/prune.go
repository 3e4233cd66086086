package cluster

import (
	"context"
	"errors"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/fission-krm/fission-krm/internal/checks"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/fission/builderstamp"
	"github.com/fission-krm/fission-krm/internal/preview"
	"github.com/fission-krm/fission-krm/internal/specs"
)

// owns reports whether an object comes from one of the generators being applied.
func (r *rollout) owns(l *live) bool {
	if r.lineages == nil {
		r.lineages = map[lineage]bool{}
		for _, it := range r.items {
			r.lineages[lineageOf(it.Object)] = preview.Owner(it.Object) != ""
		}
	}
	return r.lineages[lineageOf(l.Object)] || r.handWritten[l.id()] && l.Generator() == ""
}

func refuseUnnamed(objects []fission.Object, remover string) error {
	if slices.ContainsFunc(objects, func(o fission.Object) bool { return o.Generator() == specs.Unnamed }) {
		return errors.New("these specs have no DeploymentConfig with a uid, so " + remover +
			" cannot tell their objects from another project's; `fission-krm init` gives them a name")
	}
	return nil
}

// prune deals with what the generators made earlier, and no longer make. A
// controller may write to an object just as it is being deleted, so it looks again.
func (r *rollout) prune(ctx context.Context) error {
	for range 6 {
		if done, err := r.pruneOnce(ctx); done || err != nil {
			return err
		}
	}
	return errors.New("the rollout is complete, but old objects keep changing while they are being pruned; run again")
}

func (r *rollout) pruneOnce(ctx context.Context) (done bool, err error) {
	all, err := r.read(ctx, r.namespaces(), append(fission.Kinds(), fission.LaterKinds()...)...)
	if err != nil {
		return false, err
	}
	configMaps, err := r.read(ctx, r.namespaces(), fission.ConfigMap)
	if err != nil && !apierrors.IsForbidden(err) { // then we have made none
		return false, err
	}
	all = slices.DeleteFunc(append(all, configMaps...), func(l *live) bool { return checks.IsTemporary(l.Object) })
	toDelete := map[fission.ID]*live{}
	for i, l := range all {
		if next := r.desired[l.id()]; next != nil && r.DryRun {
			all[i] = &live{Object: next.Object}
		} else if next == nil && r.owns(l) && !l.isTerminating() {
			toDelete[l.id()] = l
		}
	}
	leftovers := inDeletionOrder(toDelete)
	// A Function that is rolling in place still has pods on what it referred to before.
	rolling := slices.DeleteFunc(slices.Clone(r.initial), func(l *live) bool {
		return l.Kind() != fission.Function || r.desired[l.id()] == nil || l.Executor() == fission.Poolmgr
	})
	neededBy := rescueReferenced(append(slices.DeleteFunc(all, (*live).isTerminating), rolling...), toDelete)
	var kept []Event
	for _, l := range leftovers {
		switch user, isNeeded := neededBy[l.id()]; {
		case !r.Prune:
			kept, err = append(kept, Event{l.id(), Kept, "no longer declared; --prune deletes it"}), r.undeclare(ctx, l)
		case isNeeded:
			kept, err = append(kept, Event{l.id(), Kept, user.String() + " needs it"}), r.undeclare(ctx, l)
		case l.Kind() == fission.Function && !r.hasDrained && !r.DryRun && !r.SkipPods:
			r.hasDrained = true // their triggers have just gone. Afterwards, look again
			return false, r.drain(ctx, slices.DeleteFunc(inDeletionOrder(toDelete), func(l *live) bool {
				return l.Kind() != fission.Function
			}))
		default:
			if !r.DryRun {
				if unchanged, err := r.remove(ctx, l); !unchanged {
					return false, err
				}
			}
			r.report(Event{ID: l.id(), Action: Deleted})
		}
		if err != nil {
			return false, err
		}
	}
	for _, e := range kept {
		r.report(e)
	}
	if !r.Prune {
		return true, nil
	}
	return true, r.removePodsOf(ctx, inDeletionOrder(toDelete))
}

// undeclare leaves an object to Collect. If another writer comes first, that is left to the next run.
func (r *rollout) undeclare(ctx context.Context, l *live) (err error) {
	if r.DryRun || l.Annotation(annotationDeclared) == "" {
		return nil
	}
	var patch metadataPatch
	patch.Metadata.Annotations = map[string]*string{annotationDeclared: nil}
	if builderstamp.HasBuilder(l.Object) { // another project may build on it
		_, err = r.restartBuilder(ctx, l, patch.Metadata.Annotations)
	} else {
		_, err = r.patch(ctx, l, patch)
	}
	return err
}

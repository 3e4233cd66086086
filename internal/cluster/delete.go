package cluster

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fission-krm/fission-krm/internal/checks"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/node"
	"github.com/fission-krm/fission-krm/internal/preview"
)

// Delete removes a project or a preview: all that its generators have made, in any release, and its hand-written
// Fission objects. What another object still refers to stays, and so do Secrets and the other kinds that may hold
// data. Triggers go first. Of the options it takes DryRun, SkipPods, Report, Warn and Waiting.
func (c *Client) Delete(ctx context.Context, objects []fission.Object, opts ApplyOptions) error {
	opts.Prune = true
	r := c.newRollout(opts)
	_, err := r.run(ctx, []step{
		{"find the project", with(r.prepareDeletion, objects)}, {"prune", r.prune}, {"remove Jobs", r.removeJobs},
	})
	return err
}

func (r *rollout) prepareDeletion(ctx context.Context, objects []fission.Object) (err error) {
	if err := refuseUnnamed(objects, "delete"); err != nil {
		return err
	}
	r.handWritten = map[fission.ID]bool{}
	for _, o := range r.inNamespace(objects) {
		if r.items = append(r.items, &item{Object: o}); preview.Owner(o) != "" {
			continue
		}
		if r.handWritten[o.ID()] = o.IsFission(); !o.IsFission() {
			r.report(Event{o.ID(), Kept, "it is not one of Fission's kinds; `kubectl delete` removes it"})
		}
	}
	if r.installations, err = r.findInstallations(ctx); err != nil {
		return err
	}
	all, err := r.read(ctx, r.namespaces(), fission.Kinds()...)
	if err != nil {
		return err
	}
	deployers, err := r.readDeployers(ctx)
	if apierrors.IsForbidden(err) {
		if slices.ContainsFunc(all, func(l *live) bool { return r.owns(l) && isFromDeployer(l) }) {
			r.warnf("Flux or Argo CD has applied this, and will create it again if it still declares it; " +
				"you lack the right to see whether it does")
		}
		return nil
	} else if err != nil {
		return err
	}
	for _, l := range all {
		if holder := deployers.holders[l.id()]; holder != "" && r.owns(l) {
			return fmt.Errorf("%s is declared by %s, which would create it again; delete that first, "+
				"and then run this again for what it leaves behind", l.id(), holder)
		}
	}
	return nil
}

// removeJobs deletes what is left of `rollout.check`, since deleting its Kustomization deletes nothing.
func (r *rollout) removeJobs(ctx context.Context) error {
	type owner struct{ namespace, name string }
	isOurs := map[owner]bool{}
	for _, fn := range r.ofKind(fission.Function) {
		isOurs[owner{fn.Namespace(), checks.Owner(fn.Object)}] = preview.Owner(fn.Object) != ""
	}
	remove := func(u *unstructured.Unstructured) (err error) {
		id := fission.ID{Kind: fission.Kind(u.GetKind()), Namespace: u.GetNamespace(), Name: u.GetName()}
		if !isOurs[owner{id.Namespace, u.GetAnnotations()[checks.AnnotationOwner]}] {
			return nil
		}
		if !r.DryRun {
			err = r.delete(ctx, u.GetAPIVersion(), id, nil)
		}
		if err == nil {
			r.report(Event{ID: id, Action: Deleted})
		}
		return err
	}
	const rbac = "rbac.authorization.k8s.io/v1"
	for _, of := range []metav1.TypeMeta{
		{APIVersion: "batch/v1", Kind: "Job"}, {APIVersion: rbac, Kind: "RoleBinding"},
		{APIVersion: rbac, Kind: "Role"}, {APIVersion: "v1", Kind: "ServiceAccount"},
	} {
		for _, namespace := range r.namespaces() {
			err := r.list(ctx, of.APIVersion, of.Kind, namespace, checks.LabelJob, remove)
			if ignoreForbidden(err) != nil {
				return err
			}
		}
	}
	return nil
}

// inNamespace returns copies of a project's objects. Those of ours that name no namespace get the client's.
func (c *Client) inNamespace(objects []fission.Object) (placed []fission.Object) {
	for _, o := range slices.DeleteFunc(slices.Clone(objects), checks.IsJobPart) {
		if o = (fission.Object{Node: node.Clone(o.Node)}); o.Namespace() == "" &&
			(o.IsFission() || o.Generator() != "") {
			o.SetNamespace(c.Namespace, nil)
		}
		placed = append(placed, o)
	}
	return placed
}

// Package verify asks a cluster whether a release has proved itself there, for `promote --verify`. The function's
// ledger says how the release has done, and the live objects whether that is still what serves. It changes nothing.
package verify

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/fission-krm/fission-krm/internal/cluster/apply"
	"github.com/fission-krm/fission-krm/internal/cluster/kubeapi"
	"github.com/fission-krm/fission-krm/internal/delivery/publish"
	"github.com/fission-krm/fission-krm/internal/engine/api"
	"github.com/fission-krm/fission-krm/internal/engine/ledger"
	"github.com/fission-krm/fission-krm/internal/engine/rollout"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/fission/kube"
	"github.com/fission-krm/fission-krm/internal/project/promote"
	"github.com/fission-krm/fission-krm/internal/render/config"
	"github.com/fission-krm/fission-krm/internal/render/pipeline/model"
	"github.com/fission-krm/fission-krm/internal/support/node"
)

// Cluster is that of the overlay which is promoted from.
type Cluster struct {
	Client *kubeapi.Client
	// Project is that overlay as it is deployed, and Generators names the configs whose functions are promoted.
	Project    *apply.Project
	Generators []string
	// Soak is for how long a release must have served, by Now.
	Soak time.Duration
	Now  time.Time
	// TargetFlags lead a command of advice to the same cluster.
	TargetFlags string
	// Progress, if set, is told how much of a Package's build has come.
	Progress func(name string, bytes int64)
}

func refuse(format string, args ...any) *promote.Refusal {
	return &promote.Refusal{Reason: fmt.Sprintf(format, args...)}
}

// Ask is a promote.Options.Verify.
func (c Cluster) Ask(ctx context.Context, subject promote.Subject) (run promote.Run, _ error) {
	r, err := c.rolloutOf(subject)
	if err != nil {
		return run, err
	}
	l, err := c.ledgerOf(ctx, r)
	if err != nil {
		return run, err
	}
	f := function{Cluster: c, rollout: r, ledger: l, wanted: rollout.NewRelease(r, r.Spec.Release)}
	f.wanted.Triggers = r.Spec.Triggers
	if refusal := f.byLedger(); refusal != nil {
		return run, refusal
	}
	stable := l.Revision(l.Stable)
	if err := cmp.Or(f.checkServes(ctx, stable), f.checkIsNotFailing(ctx)); err != nil {
		return run, err
	}
	if run, err = f.buildOf(ctx, stable); err != nil {
		return run, err
	}
	if refusal := f.bySoak(stable); refusal != nil {
		return run, refusal
	}
	run.Verification = config.Verification{
		Namespace: r.Namespace, Revision: stable.Number, ServedSince: stable.MovedAt.UTC().Format(time.RFC3339),
		Verdict: verdictOn(stable), Build: stable.Ran.Build, Image: stable.Ran.Image,
	}
	if run.RenderedImage = model.ImageOf(r.Spec.Environment); r.Spec.Function.Executor() == fission.Container {
		run.RenderedImage = model.ImageOf(r.Spec.Function)
	}
	if c.Soak > 0 {
		run.Soak = inWords(c.Soak)
	}
	return run, nil
}

func (c Cluster) rolloutOf(subject promote.Subject) (*api.FissionRollout, error) {
	found := slices.DeleteFunc(slices.Clone(c.Project.Rollouts), func(r *api.FissionRollout) bool {
		fn := r.Spec.Function
		return fn.LogicalName() != subject.Name || !slices.Contains(c.Generators, fn.Generator())
	})
	if len(found) > 1 && subject.Namespace != "" {
		found = slices.DeleteFunc(found, func(r *api.FissionRollout) bool { return r.Namespace != subject.Namespace })
	}
	const code = fission.AnnotationContentHash
	switch {
	case len(found) == 0:
		return nil, &promote.Refusal{Reason: "it is turned off there, so it has not run", IsTurnedOff: true}
	case len(found) > 1:
		return nil, fmt.Errorf("it is deployed as both %s and %s; give --from-path the kustomization that has only one",
			found[0].Name, found[1].Name)
	case subject.ContentHash != "" && found[0].Spec.Function.Annotation(code) != subject.ContentHash:
		return nil, refuse("its kustomization renders other code than is promoted; correct --from-path, or if a file " +
			"has just changed, run this again")
	}
	return found[0], nil
}

func (c Cluster) ledgerOf(ctx context.Context, r *api.FissionRollout) (*ledger.Ledger, error) {
	stored, err := c.Client.Get(ctx, ledger.IDOf(r.ID()))
	if kubeapi.IsAbsent(err) {
		return nil, refuse("the namespace %s of the context %q has no history of %s; deploy it with "+
			"`fission-krm apply` or the controller, or say where it is with --from-namespace or --from-path",
			r.Namespace, c.Client.Context, r.Name)
	} else if err != nil {
		return nil, err
	}
	l, err := ledger.DataOf(stored.Object).Ledger()
	if err != nil {
		return nil, fmt.Errorf("its ledger cannot be read, as %w; `fission-krm history` says what to do", err)
	}
	return l, nil
}

// checkServes is for what has happened behind the engine's back, as between two runs of `apply`.
func (f function) checkServes(ctx context.Context, stable *ledger.Revision) error {
	release, err := rollout.ReleaseOf(f.rollout.ID(), stable)
	if err != nil {
		return err
	}
	serving := release.Function.ID().WithName(stable.Function)
	check := func(id fission.ID, isAsDeployed func(*kube.Object) bool) error {
		live, err := f.Client.Get(ctx, id)
		if kubeapi.IsAbsent(err) || err == nil && !isAsDeployed(live) {
			return refuse("it is not what the cluster serves, as %s has been changed or deleted; deploy it again", id)
		}
		return err
	}
	if err := check(serving, release.Matches); err != nil {
		return err
	}
	callsIt := func(trigger *kube.Object) bool { return trigger.Refers(fission.Function) == serving }
	for _, trigger := range release.Triggers {
		if err := check(trigger.ID(), callsIt); err != nil {
			return err
		}
	}
	return nil
}

// checkIsNotFailing asks the controller, which goes on watching a release that has passed.
func (f function) checkIsNotFailing(ctx context.Context) error {
	if f.ledger.Owner.IsApply() {
		return nil
	}
	live, err := kubeapi.GetAs[struct {
		Status api.Status `json:"status"`
	}](ctx, f.Client, f.rollout.ID())
	if err != nil && !kubeapi.IsAbsent(err) {
		return err
	}
	if conditions := live.Status.Conditions; meta.IsStatusConditionTrue(conditions, api.ConditionFailing) {
		return refuse("it has passed, but %s", meta.FindStatusCondition(conditions, api.ConditionFailing).Message)
	}
	return nil
}

// buildOf says how to get the build that a revision has had its trial on, if the cluster has made one.
func (f function) buildOf(ctx context.Context, stable *ledger.Revision) (run promote.Run, _ error) {
	rendered := f.rendered(f.rollout.Spec.Function.Refers(fission.Package))
	if rendered.Node == nil || rendered.Role() != fission.Source {
		return run, nil
	}
	live, err := f.Client.Get(ctx, rendered.ID())
	switch {
	case kubeapi.IsAbsent(err):
		return run, refuse("%s is gone, and its build with it; deploy it again", rendered.ID())
	case err != nil:
		return run, err
	case live.Build() != stable.Ran.Build || stable.Ran.Build == "":
		return run, refuse("%s has been built again since revision %d was checked; %s checks the new build",
			rendered.ID(), stable.Number, f.command("retry"))
	}
	run.Recipe = model.NewRecipe(rendered, f.rendered(rendered.Refers(fission.Environment)))
	build, _ := live.Remote()
	if repository, _, _ := strings.Cut(build.Image, "@"); repository != "" {
		build.Image = repository + "@" + node.Text(live.Archive(fission.Deployment), "oci", "digest")
	}
	var opts publish.Options
	if f.Progress != nil {
		opts.Progress = func(done, _ int64) { f.Progress(rendered.LogicalName(), done) }
	}
	run.Download = func(ctx context.Context, file string) error {
		return publish.SaveBuild(ctx, file, build, f.Client.BuildStorage(f.rollout.Namespace), opts)
	}
	return run, nil
}

// rendered returns the zero Object for one that the project does not deploy.
func (c Cluster) rendered(id fission.ID) fission.Object {
	if i := slices.IndexFunc(c.Project.Objects, func(o fission.Object) bool { return o.ID() == id }); i >= 0 {
		return c.Project.Objects[i]
	}
	return fission.Object{}
}

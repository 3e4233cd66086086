package render

import (
	"cmp"
	"errors"

	"github.com/fission-krm/fission-krm/internal/checks"
	"github.com/fission-krm/fission-krm/internal/config"
	"github.com/fission-krm/fission-krm/internal/deployer"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/node"
)

// Rollout returns the settings for a checked rollout that are in effect. A later generator's outrank an earlier one's.
func (r *Result) Rollout() (rollout config.Rollout) {
	for _, g := range r.Generators {
		rollout = rollout.Override(g.Rollout())
	}
	return rollout
}

// Stages returns those of the project, in order.
func (r *Result) Stages() []fission.Stage {
	if r.Rollout().IsChecked() {
		return []fission.Stage{fission.Build, fission.Check, fission.Live}
	}
	return []fission.Stage{fission.Build, fission.Serve}
}

// finishChecked makes sure that all Functions were named for one layout, and adds the Jobs that a deployer needs.
func (r *Result) finishChecked() {
	rollout := r.Rollout()
	for _, o := range r.Objects {
		if o.Kind() == fission.Function && o.IsHashed() &&
			(o.Annotation(checks.AnnotationChecked) != "") != rollout.IsChecked() {
			r.Diagnostics.Errorf(rollout.Position(), "the configs of one project must agree on rollout.check, "+
				"and that of %s does not; set it in each", o)
			return
		}
	}
	var chosen config.Deployer
	for _, g := range r.Generators {
		chosen = cmp.Or(g.Deployer(), chosen)
	}
	if rollout.IsChecked() && chosen != "" && !r.opts.WithoutJobs {
		r.Diagnostics.AddError(rollout.Position(), r.addJobs(chosen))
	}
}

func (r *Result) addJobs(chosen config.Deployer) (err error) {
	jobs := checks.Jobs{Deployer: chosen, Rollout: r.Rollout()}
	if jobs.Rollout.Image = cmp.Or(jobs.Rollout.Image, r.opts.CheckImage); jobs.Rollout.Image == "" {
		return errors.New("rollout.check runs fission-krm inside the cluster, and this build has no published image; " +
			"run `make image`, push it where the cluster can pull it, and name it in rollout.image")
	}
	deployer.Annotate(r.Objects, chosen)
	r.Objects, err = jobs.Add(r.Objects)
	r.hasJobs = true
	return err
}

// forDirectory returns the result with Flux's Jobs if it has none, since a directory of stages is for Flux.
func (r *Result) forDirectory() (*Result, error) {
	if r.hasJobs || !r.Rollout().IsChecked() {
		return r, nil
	}
	copied := *r
	copied.Objects = nil
	for _, o := range r.Objects {
		copied.Objects = append(copied.Objects, fission.Object{Node: node.Clone(o.Node)})
	}
	return &copied, copied.addJobs(config.Flux)
}

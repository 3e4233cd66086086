package render

import (
	"github.com/fission-krm/fission-krm/internal/checks"
	"github.com/fission-krm/fission-krm/internal/config"
	"github.com/fission-krm/fission-krm/internal/deployer"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/fission/builderstamp"
	"github.com/fission-krm/fission-krm/internal/node"
)

// Rollout returns the settings for a checked rollout that are in effect.
func (r *Result) Rollout() config.Rollout { return r.finisher.Rollout() }

// Stages returns those of the project, in order.
func (r *Result) Stages() []fission.Stage {
	if r.Rollout().IsChecked() {
		return []fission.Stage{fission.Build, fission.Check, fission.Live}
	}
	return []fission.Stage{fission.Build, fission.Serve}
}

// forDirectory returns the result with Flux's Jobs if it has none, since a directory of stages is for Flux.
func (r *Result) forDirectory() (_ *Result, err error) {
	if !r.Rollout().IsChecked() || r.finisher.ChosenDeployer() != "" && !r.opts.WithoutJobs {
		return r, nil
	}
	copied := *r
	copied.Objects = nil
	for _, o := range r.Objects {
		copied.Objects = append(copied.Objects, fission.Object{Node: node.Clone(o.Node)})
	}
	deployer.Annotate(copied.Objects, config.Flux)
	for _, o := range copied.Objects {
		builderstamp.Update(o)
	}
	copied.Objects, err = checks.Jobs{Deployer: config.Flux, Rollout: r.Rollout()}.Add(copied.Objects)
	return &copied, err
}

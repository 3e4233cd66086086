package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/fission-krm/fission-krm/internal/cluster/apply"
	"github.com/fission-krm/fission-krm/internal/cluster/kubeapi"
	"github.com/fission-krm/fission-krm/internal/cluster/verify"
	"github.com/fission-krm/fission-krm/internal/project/promote"
	"github.com/fission-krm/fission-krm/internal/render"
	"github.com/fission-krm/fission-krm/internal/render/config"
	"github.com/fission-krm/fission-krm/internal/render/pipeline"
	"github.com/fission-krm/fission-krm/internal/support/diag"
	"github.com/fission-krm/fission-krm/internal/support/text"
)

// This file is `promote --verify`.

type verifyFlags struct {
	verify, ifSoaked bool
	// fromPath and deployed say how the --from overlay is deployed.
	fromPath string
	deployed projectFlags
}

func (f *promoteFlags) registerVerifyFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.BoolVar(&f.verify, "verify", false, "take only what has run in the --from overlay, and its very build")
	flags.BoolVar(&f.SkipsVerifying, "no-verify", false,
		"do not verify, whatever the config says; the lock records that")
	flags.BoolVar(&f.ifSoaked, "if-soaked", false, "as --verify, but exit 0 while a release is on its way or soaking")
	flags.StringVar(&f.fromPath, "from-path", "",
		"the kustomization that deploys the --from overlay, if that is neither PATH nor its overlays/NAME")
	flags.Var(nameFlag{&f.deployed.Namespace}, "from-namespace", "the namespace that a deployer has moved --from to")
	f.deployed.registerKustomizeFlags(cmd)
	exclusive(cmd, "no-verify", "verify", "if-soaked", "from-path", "from-namespace")
}

// clusterOf returns that of an overlay. Its own context outranks the current one.
func (f promoteFlags) clusterOf(overlay config.Overlay) kubeapi.Target {
	return kubeapi.Target{Kubeconfig: f.target.Kubeconfig, Context: cmp.Or(overlay.Context, f.target.Context)}
}

// verifies reports whether a promotion asks a cluster. Going back from a canary never does.
func (f promoteFlags) verifies(g *pipeline.Generator) bool {
	isAsked := f.verify || f.ifSoaked || g.Config.Spec.Overlays[f.To].Promotion.Verifies()
	return isAsked && !f.SkipsVerifying && *f.Weight > 0
}

func (f promoteFlags) checkAllTakeEffect(g *pipeline.Generator) error {
	if f.verifies(g) {
		return f.checkContext(g)
	}
	if *f.Weight > 0 && f.fromPath+f.deployed.Namespace != "" {
		return usagef("--from-path and --from-namespace say where to verify; add --verify")
	}
	return nil
}

// checkContext fails for a --context that is not that of an overlay whose cluster is asked.
func (f promoteFlags) checkContext(g *pipeline.Generator) error {
	isUsedBy := func(overlay string) bool { return f.clusterOf(g.Config.Spec.Overlays[overlay]) == f.target }
	if f.target.Context != "" && !isUsedBy(f.To) && (!f.verifies(g) || !isUsedBy(f.From)) {
		return fmt.Errorf("the overlay %s is for the kube context %q, and this is %q; leave out --context", f.To,
			g.Config.Spec.Overlays[f.To].Context, f.target.Context)
	}
	return nil
}

// verifier returns the cluster of the --from overlay, with what should be running there.
func (f promoteFlags) verifier(ctx context.Context, path string, g *pipeline.Generator) (c verify.Cluster, err error) {
	target := f.clusterOf(g.Config.Spec.Overlays[f.From])
	if c.Client, err = kubeapi.Connect(target); err != nil {
		return c, fmt.Errorf("a release is verified in the cluster of %s, and %w; or pass --no-verify", f.From, err)
	}
	opts := f.deployed.Options
	opts.Overlay, opts.HostNamespace = f.From, c.Client.Namespace
	if f.fromPath != "" {
		path = f.fromPath
	}
	result, err := render.AsDeployed(ctx, path, opts)
	if err != nil {
		return c, err
	}
	for _, own := range result.Generators { // one may be `from` the config that is promoted
		if slices.Contains(own.Family(), g.Config.Metadata.Name) {
			c.Generators = append(c.Generators, own.Family()...)
		}
	}
	if c.Generators == nil {
		return c, fmt.Errorf("%s does not deploy the config %s; give --from-path the kustomization that does", path,
			g.Config.Metadata.Name)
	}
	c.Soak = time.Duration(*cmp.Or(g.Config.Spec.Overlays[f.To].Promotion.Soak, new(config.Duration)))
	c.Now, c.TargetFlags = time.Now(), targetFlags(target)
	c.Project, err = apply.NewProject(result.Objects, c.Client.Namespace, result.Rollout())
	return c, err
}

// planVerified is promote.Plan, with the cluster's word.
func (a *app) planVerified(
	ctx context.Context, path string, g *pipeline.Generator, f promoteFlags,
) (*promote.Promotion, error) {
	status := a.newStatusLine()
	defer status.clear()
	cluster := sync.OnceValues(func() (verify.Cluster, error) { // after Plan has found what is wrong offline
		c, err := f.verifier(ctx, path, g)
		if status.terminal {
			c.Progress = func(name string, bytes int64) {
				status.show("downloading the build of %s: %s", name, text.Size(bytes))
			}
		}
		return c, err
	})
	f.Verify = func(ctx context.Context, subject promote.Subject) (promote.Run, error) {
		c, err := cluster()
		if err != nil {
			return promote.Run{}, err
		}
		run, err := c.Ask(ctx, subject)
		if download := run.Download; download != nil {
			run.Download = func(ctx context.Context, file string) error {
				defer collectEarly() // the guard holds a kilobyte for each of a build's files
				return download(ctx, file)
			}
		}
		return run, err
	}
	p, err := promote.Plan(ctx, g, f.Options)
	if err != nil {
		return nil, err
	}
	return p, checkKustomizedTarget(ctx, path, f, p)
}

// checkKustomizedTarget fails if the target's kustomization would build or run something else. Whatever else keeps
// that from rendering here, such as a Secret's file that only its deployer has, holds no promotion back.
func checkKustomizedTarget(ctx context.Context, path string, f promoteFlags, p *promote.Promotion) error {
	opts := f.deployed.Options
	opts.Overlay, opts.Namespace, opts.TrialLocks = f.To, "", map[string][]byte{p.Path: p.Content}
	_, err := render.AsDeployed(ctx, path, opts)
	problems, _ := errors.AsType[diag.List](err)
	problems = slices.DeleteFunc(problems, func(d diag.Diagnostic) bool { return d.Kind != diag.NotAsVerified })
	return cmp.Or(ctx.Err(), problems.Err())
}

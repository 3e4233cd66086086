package cli

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/fission-krm/fission-krm/internal/cluster/apply"
	"github.com/fission-krm/fission-krm/internal/cluster/kubeapi"
	"github.com/fission-krm/fission-krm/internal/cluster/status"
	"github.com/fission-krm/fission-krm/internal/engine/api"
	"github.com/fission-krm/fission-krm/internal/render"
	"github.com/fission-krm/fission-krm/internal/render/pipeline"
	"github.com/fission-krm/fission-krm/internal/support/diag"
	"github.com/fission-krm/fission-krm/internal/support/node"
	"github.com/fission-krm/fission-krm/internal/support/watch"
)

// watch is `apply --watch`.
func (a *app) watch(ctx context.Context, client *kubeapi.Client, args []string, f applyFlags) error {
	files, err := watch.New()
	if err != nil {
		return err
	}
	defer files.Close()
	f.OnRead = files.Add
	f.Engine.IsDevelopment, f.SettleTime = true, 50*time.Millisecond
	var deployed string
	stopLogs := func() {}
	defer func() { stopLogs() }()
	for isFirst := true; ; isFirst = false {
		files.Begin()
		result, err := a.renderFor(ctx, client, args, f.projectFlags)
		if err == nil && slices.ContainsFunc(result.Generators, hasLock) {
			return errors.New("this overlay deploys a lock, which no save changes; watch the overlay that it is " +
				"promoted from")
		}
		if watchErr := files.End(err == nil); watchErr != nil || isFirst && files.IsEmpty() {
			return cmp.Or(watchErr, err)
		}
		if err == nil && digestOf(result) != deployed {
			start := time.Now()
			deployed, err = "", a.apply(ctx, client, result, f)
			if err == nil {
				deployed = digestOf(result)
				a.logf("deployed in %.1f s", time.Since(start).Seconds())
				stopLogs()
				stopLogs = a.followLogs(ctx, client, result)
			}
		}
		if ctx.Err() == nil {
			var problems diag.List
			problems.AddError(diag.Position{}, err)
			a.report(problems)
			a.printConclusion()
			a.logf("watching for changes; Ctrl-C ends this")
		}
		if err := files.Wait(ctx); err != nil || ctx.Err() != nil {
			return err
		}
	}
}

func hasLock(g *pipeline.Generator) bool { return g.Overlay().Lock.Text != "" }

func digestOf(result *render.Result) (digest string) {
	for _, o := range result.Objects {
		digest = api.Digest(digest, node.Canonical(o.Node))
	}
	return digest
}

// followLogs prints what the project's functions log from now on.
func (a *app) followLogs(ctx context.Context, client *kubeapi.Client, result *render.Result) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var following sync.WaitGroup
	following.Go(func() {
		project, err := apply.NewProject(result.Objects, client.Namespace, result.Rollout())
		if err == nil {
			cluster := status.Cluster{Client: client, Project: project}
			err = cluster.Logs(ctx, project.Rollouts, status.LogOptions{Follow: true}, a.logPrinter())
		}
		if ctx.Err() == nil {
			a.logf("warning: the logs are not shown: %v", err)
		}
	})
	return func() {
		cancel()
		following.Wait()
	}
}

package status

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/fission-krm/fission-krm/internal/deployer"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/kube"
	"github.com/fission-krm/fission-krm/internal/rollout"
	"github.com/fission-krm/fission-krm/internal/rollout/api"
	"github.com/fission-krm/fission-krm/internal/rollout/ledger"
)

// advice is worded for the tool that deploys a function.
type advice struct{ deploy, prune string }

func (s *survey) chooseAdvice() advice {
	const see = " `fission-krm diff --against cluster` shows what will change."
	tool := ""
	for _, o := range s.now.Objects {
		if tool == "" && s.isOurs(o) && (o.Kind() == fission.Rollout || s.desired[o.ID()].Node != nil) {
			tool = o.Deployer()
		}
	}
	switch tool {
	case deployer.FluxName:
		return advice{"Commit and push. If you have, `flux get all -A` shows what holds Flux up." + see,
			"Commit and push, and Flux removes it."}
	case deployer.ArgoName:
		return advice{"Commit and push. If you have, sync the app in Argo CD." + see,
			"Commit and push, and let Argo CD prune it."}
	case "kpt":
		return advice{"Run `kpt fn render` and `kpt live apply`." + see, "Run `kpt fn render` and `kpt live apply`."}
	case "kubectl":
		return advice{"Build it, and run `kubectl apply`." + see, "Delete it, or its FissionRollout, with kubectl."}
	}
	return advice{"Run `fission-krm apply`." + see, "Run `fission-krm apply --prune`."}
}

// rolloutProblems returns the phase of a function's last release, and what is wrong with that.
func (e *examination) rolloutProblems(wanted *api.FissionRollout) (api.Phase, []Problem) {
	live := e.now.Object(wanted.ID())
	if live == nil {
		return e.recordedFailure(wanted)
	}
	deployed, err := api.Decode(live.Object)
	if err != nil {
		return api.Failed, []Problem{{state: Stalled, Reason: api.ReasonInvalid, Message: err.Error(),
			Fix: e.advice.deploy}}
	}
	status := deployed.Status
	changed := cmp.Or(live.Written, live.Created)
	switch {
	case !deployed.IsCurrent() && time.Since(changed) > 15*time.Second:
		return "", []Problem{{state: Stalled, Reason: "NoController",
			Message: "No controller has picked its FissionRollout up.",
			Fix: "Install the controller with `kubectl apply -k deploy/rollout`, or see why it is down with " +
				"`kubectl get pods -n fission-krm-system`."}}
	case !deployed.IsCurrent():
		return "", []Problem{{state: Waiting, Reason: "RollingOut", Message: "A release has just come.",
			Fix: "Wait for it."}}
	case status.Phase == api.Failed && status.Failure != nil:
		return status.Phase, []Problem{failureOf(wanted, *status.Failure, status.Serving)}
	case !status.IsReady():
		return status.Phase, []Problem{{state: Waiting, Reason: "RollingOut",
			Message: "A release is on its way: " + status.Message + ".", Fix: "Wait for it."}}
	}
	return status.Phase, nil
}

// recordedFailure finds the last verdict of `apply`, which has no status to write it to.
func (e *examination) recordedFailure(wanted *api.FissionRollout) (api.Phase, []Problem) {
	l := e.ledgers[wanted.ID()]
	if l == nil || l.Candidate == 0 {
		return "", nil
	}
	candidate, stable := l.Revision(l.Candidate), cmp.Or(l.Revision(l.Stable), &ledger.Revision{})
	isWanted := slices.ContainsFunc(rollout.Releases(wanted), func(release rollout.Release) bool {
		return release.Revision == candidate.Digest
	})
	if isWanted && candidate.Failure != nil && candidate.Attempt != "" {
		return api.Failed, []Problem{failureOf(wanted, *candidate.Failure, stable.Function)}
	}
	return "", nil
}

func failureOf(r *api.FissionRollout, failure api.Failure, serving string) Problem {
	message := "Its last release has failed: " + failure.Message
	if serving != "" {
		message += "\n  " + serving + " goes on serving."
	}
	fix := fmt.Sprintf("Deploy a fix, or try it again with `fission-krm retry %s`.", r.Spec.Function.LogicalName())
	return Problem{state: Failed, Reason: failure.Reason, Message: message, Fix: fix}
}

// installProblems names what a deployer lacks to roll the project out.
func (e *examination) installProblems(ctx context.Context, needsController bool) (problems []Problem) {
	_, _, err := e.Client.Resource(ctx, kube.GroupVersionKind(fission.Rollout), "")
	if needsController && errors.Is(err, kube.ErrNotServed) {
		problems = append(problems, Problem{Reason: "NoCRD",
			Message: "The cluster has no CRD for FissionRollouts, so the deployer refuses the project.",
			Fix:     "Install it and its controller with `kubectl apply -k deploy/rollout`."})
	}
	isFromArgoCD := func(o *kube.Object) bool {
		return o.Kind() == fission.Rollout && o.Deployer() == deployer.ArgoName && e.Project.Owns(o.Object)
	}
	if !slices.ContainsFunc(e.now.Objects, isFromArgoCD) {
		return problems
	}
	configMaps, err := kube.ListAs[corev1.ConfigMap](ctx, e.Client, fission.ConfigMap, "",
		"app.kubernetes.io/name=argocd-cm")
	hasCheck := func(c corev1.ConfigMap) bool {
		return c.Data["resource.customizations.health.fission-krm.dev_FissionRollout"] != ""
	}
	switch {
	case err != nil || len(configMaps) == 0:
		e.unchecked = append(e.unchecked, "whether Argo CD has the health check for FissionRollouts; that needs the "+
			"right to list ConfigMaps in its cluster")
	case !slices.ContainsFunc(configMaps, hasCheck):
		problems = append(problems, Problem{Reason: "NoHealthCheck",
			Message: "Argo CD has no health check for FissionRollouts, so it shows a failed release as healthy.",
			Fix: "Run `kubectl patch configmap argocd-cm -n " + configMaps[0].Namespace +
				" --patch-file deploy/argocd/health.yaml`."})
	}
	return problems
}

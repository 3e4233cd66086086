package status

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/fission-krm/fission-krm/internal/cluster/kubeapi"
	"github.com/fission-krm/fission-krm/internal/cluster/operate"
	"github.com/fission-krm/fission-krm/internal/engine/api"
	"github.com/fission-krm/fission-krm/internal/engine/ledger"
	"github.com/fission-krm/fission-krm/internal/engine/rollout"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/fission/deployer"
	"github.com/fission-krm/fission-krm/internal/fission/kube"
)

// advice is worded for the tool that deploys a function.
type advice struct{ deploy, prune string }

func (s *survey) chooseAdvice(isPushed bool) advice {
	const see = " `fission-krm diff --against cluster` shows what will change."
	tool := ""
	for _, o := range s.now.Objects {
		if tool == "" && s.isOurs(o) && (o.Kind() == fission.Rollout || s.desired[o.ID()].Node != nil) {
			tool = o.Deployer()
		}
	}
	const pushed = "This checkout is pushed. If `git pull` brings nothing newer, "
	switch {
	case tool == deployer.FluxName && isPushed:
		const stuck = pushed + "`flux get all -A` shows what holds Flux up."
		return advice{stuck + see, stuck}
	case tool == deployer.ArgoName && isPushed:
		return advice{pushed + "sync the app in Argo CD." + see, pushed + "let Argo CD prune it."}
	case tool == deployer.FluxName, tool == deployer.ArgoName:
		return advice{"Commit and push." + see, "Commit and push, and " + tool + " prunes it."}
	case tool == "kpt":
		return advice{"Run `kpt fn render` and `kpt live apply`." + see, "Run `kpt fn render` and `kpt live apply`."}
	case tool == "kubectl":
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
		return status.Phase, []Problem{e.failureOf(wanted, *status.Failure, status.Serving)}
	case status.Phase == api.Waiting:
		return status.Phase, []Problem{e.unapproved(wanted, status.Message)}
	case !status.IsReady():
		return status.Phase, []Problem{{state: Waiting, Reason: "RollingOut",
			Message: "A release is on its way: " + status.Message + ".", Fix: e.nextStep(wanted.ID(), "Wait for it.")}}
	}
	return status.Phase, nil
}

// recordedFailure finds where `apply` has left a function, since that has no status to write it to.
func (e *examination) recordedFailure(wanted *api.FissionRollout) (api.Phase, []Problem) {
	l, releases := e.ledgers[wanted.ID()], rollout.Releases(wanted)
	if l == nil || l.Request.IsRetry {
		return "", nil
	}
	candidate, stable := l.Revision(l.Candidate), cmp.Or(l.Revision(l.Stable), &ledger.Revision{})
	isWanted := func(rev *ledger.Revision) bool {
		return rev != nil && slices.ContainsFunc(releases,
			func(r rollout.Release) bool { return r.Digest == rev.Digest })
	}
	switch {
	case l.IsHeldBack() && l.Wanted.Digest == rollout.WantedDigest(wanted, releases):
		failure := api.Failure{Reason: api.ReasonRolledBack, Message: "it was rolled back"}
		return api.Failed, []Problem{e.failureOf(wanted, failure, stable.Function)}
	case !isWanted(candidate):
	case candidate.Failure != nil:
		return api.Failed, []Problem{e.failureOf(wanted, *candidate.Failure, stable.Function)}
	case candidate.State == ledger.Waiting:
		return api.Waiting, []Problem{e.unapproved(wanted, candidate.Function+" has passed its check")}
	}
	return "", nil
}

func (e *examination) failureOf(r *api.FissionRollout, failure api.Failure, serving string) Problem {
	message := "Its last release has failed: " + failure.Message
	if failure.Cause != "" {
		message += "\n  Its log says: " + failure.Cause
	}
	if serving != "" {
		message += "\n  " + serving + " goes on serving."
	}
	fix := fmt.Sprintf("Deploy a fix, or try it again with `fission-krm retry %s`.", r.Spec.Function.LogicalName())
	l := e.ledgers[r.ID()]
	if l != nil && (l.Hold != nil || l.Candidate != 0 && l.Revision(l.Candidate).Failure != nil) {
		fix = e.nextStep(r.ID(), fix)
	}
	return Problem{state: Failed, Reason: failure.Reason, Message: message, Fix: fix}
}

func (e *examination) unapproved(r *api.FissionRollout, message string) Problem {
	return Problem{state: Waiting, Reason: "Unapproved", Message: "A release waits for an approval: " + message + ".",
		Fix: e.nextStep(r.ID(), "Run `fission-krm approve "+r.Name+"`.")}
}

// nextStep returns the advice that the commands end with, or another if the function has no ledger.
func (e *examination) nextStep(id fission.ID, otherwise string) string {
	if l := e.ledgers[id]; l != nil {
		return operate.AdviceOn(id, l, e.flags)
	}
	return otherwise
}

// installProblems names what a deployer lacks to roll the project out.
func (e *examination) installProblems(ctx context.Context, needsController bool) (problems []Problem) {
	_, _, err := e.Client.Resource(ctx, kube.GroupVersionKind(fission.Rollout), "")
	if needsController && errors.Is(err, kubeapi.ErrNotServed) {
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
	configMaps, err := kubeapi.ListAs[corev1.ConfigMap](ctx, e.Client, fission.ConfigMap, "",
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

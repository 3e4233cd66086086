package status

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/fission-krm/fission-krm/internal/cluster/kubeapi"
	"github.com/fission-krm/fission-krm/internal/engine/api"
	"github.com/fission-krm/fission-krm/internal/engine/collect"
	"github.com/fission-krm/fission-krm/internal/engine/ledger"
	"github.com/fission-krm/fission-krm/internal/engine/probe"
	"github.com/fission-krm/fission-krm/internal/engine/rollout"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/fission/kube"
	"github.com/fission-krm/fission-krm/internal/fission/preview"
	"github.com/fission-krm/fission-krm/internal/fission/route"
	"github.com/fission-krm/fission-krm/internal/support/parallel"
)

// Invoke sends one request to the release of a function that serves: through its route if it has one for the path,
// and otherwise through a temporary one. The default path is that of its first route.
func (c Cluster) Invoke(ctx context.Context, r *api.FissionRollout, request api.Request) (got probe.Answer, _ error) {
	s, err := c.newSurvey(ctx)
	if err != nil {
		return got, err
	}
	router, token, err := c.Routers.Of(ctx, c.Client, s.installations, r)
	serving := s.serving[r.ID()]
	switch {
	case err != nil:
		return got, err
	case len(serving) == 0:
		return got, fmt.Errorf("%s is not deployed; `fission-krm status` says why", r.Name)
	}
	if err := router.Reach(ctx, token); err != nil {
		return got, err
	}
	for _, wanted := range r.Spec.Triggers {
		live := s.now.Object(wanted.ID())
		if live == nil || live.Kind() != fission.HTTPTrigger {
			continue
		}
		if call, isMatch := callThrough(live.Object, request); isMatch {
			call.Token = token
			return router.Call(ctx, call), nil
		}
	}
	err = router.WithRoute(ctx, serving[len(serving)-1], token, func(call probe.Caller) error {
		got = call(ctx, request)
		return nil
	})
	return got, err
}

// InvokeCandidate sends one request to the release that waits for an approval or is a canary, as its route would. It
// goes through a temporary one, which no client knows.
func (c Cluster) InvokeCandidate(
	ctx context.Context, r *api.FissionRollout, request api.Request,
) (got probe.Answer, _ error) {
	s, err := c.newSurvey(ctx)
	if err != nil {
		return got, err
	}
	l := cmp.Or(s.ledgers[r.ID()], &ledger.Ledger{})
	candidate := cmp.Or(l.Revision(l.Candidate), &ledger.Revision{})
	fn := s.now.Object(fission.ID{Kind: fission.Function, Namespace: r.Namespace, Name: candidate.Function})
	release, err := rollout.ReleaseOf(r.ID(), candidate)
	if fn == nil || err != nil || candidate.Failure != nil || api.RolloutOf(fn.Object) != r.Name ||
		!release.Matches(fn) {
		return got, fmt.Errorf("%s has no release that has passed its check and waits; `fission-krm history %[1]s` "+
			"shows what it has", r.Name)
	}
	router, token, err := c.Routers.Of(ctx, c.Client, s.installations, r)
	if err == nil {
		err = router.Reach(ctx, token)
	}
	if err != nil {
		return got, err
	}
	for _, trigger := range release.Triggers {
		if call, isMatch := callThrough(trigger, request); isMatch && trigger.Kind() == fission.HTTPTrigger {
			request = call.AsDelivered([]fission.Object{trigger})
			break
		}
	}
	err = router.WithRoute(ctx, fn, token, func(call probe.Caller) error {
		got = call(ctx, request)
		return nil
	})
	return got, err
}

// callThrough completes a request for a route. Its path may lack what an overlay or a preview has put before that.
func callThrough(trigger fission.Object, request api.Request) (_ probe.Call, isMatch bool) {
	methods := route.Methods(trigger)
	if request.Method == "" && len(methods) > 0 && !slices.Contains(methods, http.MethodGet) {
		request.Method = methods[0]
	}
	added := preview.PathPrefix(trigger) + trigger.Annotation(fission.AnnotationPathPrefix)
	asked := cmp.Or(request.Path, route.Example(trigger))
	for _, request.Path = range []string{asked, added + asked} {
		path, _, _ := strings.Cut(request.Path, "?")
		_, isMatch := route.Deliver(trigger, path)
		if isMatch && slices.Contains(methods, cmp.Or(request.Method, http.MethodGet)) {
			return probe.Call{Request: request, Host: route.Host(trigger)}, true
		}
	}
	return probe.Call{}, false
}

// Check loads, checks and warms the Functions that serve, as a rollout does before they get traffic.
func (c Cluster) Check(ctx context.Context, timeout time.Duration, report func(kubeapi.Event)) error {
	s, err := c.newSurvey(ctx)
	if err != nil {
		return err
	}
	var reporting sync.Mutex
	return parallel.Limit(kubeapi.Parallelism, len(c.Project.Rollouts), func(i int) error {
		r := c.Project.Rollouts[i]
		// With a deadline, the controller leaves its routes alone.
		ctx, cancel := context.WithTimeout(ctx, timeout+time.Hour)
		defer cancel()
		router, token, err := c.Routers.Of(ctx, c.Client, s.installations, r)
		if err == nil {
			err = router.Reach(ctx, token)
		}
		if err != nil {
			return err
		}
		prober := probe.Prober{
			Client: c.Client, Router: router, Token: token,
			PodNamespace: s.installations.FunctionNamespace(r.Namespace),
			Timeout:      timeout, Report: func(api.Phase, string) {}, IsServing: true,
		}
		for _, wanted := range r.Spec.Releases() {
			fn := s.byID[wanted.Function.ID()]
			if fn == nil {
				return fmt.Errorf("%s is not deployed; `fission-krm status` says why", wanted.Function.ID())
			}
			live := s.liveOf(fn)
			found, err := prober.Check(ctx, rollout.Probe{Function: live, Triggers: r.Spec.Triggers, Pods: 1})
			if err != nil {
				return fmt.Errorf("%s failed its check: %w", live.ID(), err)
			}
			reporting.Lock()
			report(kubeapi.Event{ID: live.ID(), Action: kubeapi.Checked, Reason: found.Caveat})
			reporting.Unlock()
		}
		return nil
	})
}

// liveOf returns a Function as it really is, given the same as it was rendered.
func (s *survey) liveOf(fn *kube.Object) *kube.Object {
	all := s.serving[collect.RolloutOf(fn.Object)]
	return all[slices.IndexFunc(all, func(live *kube.Object) bool { return live.UID == fn.UID })]
}

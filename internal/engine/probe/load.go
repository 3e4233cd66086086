package probe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/fission-krm/fission-krm/internal/cluster/kubeapi"
	"github.com/fission-krm/fission-krm/internal/engine/api"
	"github.com/fission-krm/fission-krm/internal/engine/rollout"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/fission/kube"
	"github.com/fission-krm/fission-krm/internal/support/node"
)

const (
	// troublePatience is how long a pod may be unable to start. The kubelet tries a pull again after 10, 20 and 40 s.
	troublePatience = 90 * time.Second
	// roomPatience is how long a Function that has a pod waits for more, while there is no room for those.
	roomPatience = 15 * time.Second
	// fetchPatience is how long a fetcher may fail. An operator may be just about to write a Secret.
	fetchPatience = 10 * time.Second
	// routerPatience is how long the router may fail to reach a pod that is ready.
	routerPatience = 20 * time.Second
)

// isShared means that the Environment's pods load many Functions, so that none is labelled as this one's.
func (c *check) isShared() bool {
	return c.env != nil && c.Function.Executor() == fission.Poolmgr &&
		node.Text(c.env.Spec(), "allowedFunctionsPerContainer") == "infinite"
}

// pods returns those of the Function.
func (c *check) pods(ctx context.Context) ([]corev1.Pod, error) {
	return c.Client.Pods(ctx, c.PodNamespace, c.ownLabels())
}

func (c *check) ownLabels() string { return kube.LabelFunctionUID + "=" + string(c.Function.UID) }

// load waits until the Function's code has loaded in its pods.
func (c *check) load(ctx context.Context) error {
	hasFinalizer := func(fn *kube.Object) bool { return len(node.Items(fn.Node, "metadata", "finalizers")) > 0 }
	isPooled := c.Function.Executor() == fission.Poolmgr
	if isPooled {
		if err := c.preparePool(ctx); err != nil {
			return err
		}
		pkg, err := c.Client.Get(ctx, c.Function.Refers(fission.Package))
		// Without conditions, this Fission writes no marks at all.
		if err == nil && pkg.HasConditions() && !c.Router.version(ctx).MarksOnlyPackages() {
			if err := c.awaitMark(ctx, hasFinalizer); err != nil {
				return err
			}
		}
	} else if err := c.prepareDeployment(ctx); err != nil {
		return err
	}
	if err := c.endStalePods(ctx); err != nil {
		return err
	}
	// What a fetcher could not get may be there a moment later. It does not try again by itself.
	for firstFailure := (time.Time{}); ; {
		err := c.loadOnce(ctx)
		firstFailure = cmp.Or(firstFailure, time.Now())
		failure, isVerdict := errors.AsType[*Error](err)
		if err == nil {
			break
		}
		if !isVerdict || !failure.IsTransient || time.Since(firstFailure) > fetchPatience {
			return err
		}
		c.Report(api.Loading, failure.Cause)
		if err := kubeapi.Sleep(ctx, fetchPatience/5); err != nil {
			return err
		}
	}
	if isPooled && hasFinalizer(c.Function) {
		return c.awaitMark(ctx, (*kube.Object).HasLoaded)
	}
	return nil
}

// awaitMark waits for one of Fission's own writes to the Function, and not for long.
func (c *check) awaitMark(ctx context.Context, isMarked func(*kube.Object) bool) error {
	err := kubeapi.Poll(ctx, markPatience, func() (bool, error) {
		fn, err := c.Client.Get(ctx, c.Function.ID())
		if err == nil {
			c.Function = fn
		}
		return err == nil && isMarked(fn), err
	})
	if errors.Is(err, kubeapi.ErrTimeout) {
		return nil
	}
	return err
}

// awaitPods asks until done says yes, and fails if the pods that it returns cannot start. Their Deployment has some
// labels.
func (c *check) awaitPods(ctx context.Context, labels string, done func() ([]corev1.Pod, bool, error)) error {
	var troubledSince time.Time
	var trouble kube.Trouble
	state := ""
	err := kubeapi.Poll(ctx, c.Timeout, func() (bool, error) {
		pods, isDone, err := done()
		if isDone || err != nil {
			c.image = cmp.Or(kube.RunningImage(pods), c.image)
			return isDone, err
		}
		trouble = c.workload(ctx, labels, pods).Trouble()
		state = cmp.Or(trouble.Why, fmt.Sprintf("it has not loaded after %s", c.Timeout))
		switch {
		case trouble.IsFinal && kube.Exits(trouble.Pod) > 0:
			return false, c.exited(ctx, trouble.Pod)
		case trouble.IsFinal:
			return false, &Error{Cause: trouble.Why}
		case trouble.Why != "":
			c.Report(api.Loading, trouble.String())
			troubledSince = cmp.Or(troubledSince, time.Now())
			if time.Since(troubledSince) > troublePatience {
				return false, kubeapi.ErrTimeout
			}
		case len(pods) == 0:
			state = "Fission has started no pod for it; is its executor running, and watching the namespace?"
		}
		return false, nil
	})
	switch {
	case !errors.Is(err, kubeapi.ErrTimeout):
		return err
	case trouble.Cure != "":
		return rollout.LackOfRoom(trouble)
	}
	return &Error{Cause: state, IsTransient: true}
}

// workload adds their Deployments to some pods, unless one of those is on its way.
func (c *check) workload(ctx context.Context, labels string, pods []corev1.Pod) kube.Workload {
	w := kube.Workload{Pods: pods}
	if !slices.ContainsFunc(pods, func(p corev1.Pod) bool { return !kube.IsReady(p) && !kube.IsEnding(p) }) {
		w.Deployments, _ = kubeapi.ListAs[appsv1.Deployment](ctx, c.Client, kube.Deployment, c.PodNamespace, labels)
	}
	return w
}

// hasEnoughPods waits only so long for the others once one serves, since a hotfix must get through a full cluster.
// But Fission sends a Function no request until it has its minScale.
func (c *check) hasEnoughPods(ctx context.Context, pods []corev1.Pod, wanted int, since *time.Time) (bool, error) {
	serving := kube.CountServing(pods)
	if serving == 0 || serving >= wanted || c.shortfall != "" {
		return serving > 0, nil
	}
	*since = cmp.Or(*since, time.Now())
	trouble, waited := c.workload(ctx, c.ownLabels(), pods).FirstTrouble(), time.Since(*since)
	minScale, _ := c.Function.Scale()
	if serving < minScale && trouble.Cure != "" {
		trouble.Cure += fmt.Sprintf("; or lower minScale to %d", serving)
	}
	if trouble.Why != "" {
		c.Report(api.Loading, trouble.String())
	}
	switch {
	case serving < minScale && trouble.Cure != "" && waited > troublePatience:
		return false, rollout.LackOfRoom(trouble)
	case serving >= minScale && (waited > troublePatience || waited > roomPatience && trouble.Cure != ""):
		c.shortfall = fmt.Sprintf("it started with %d of %d pods, as %s", serving, wanted,
			cmp.Or(trouble.String(), "the others have not loaded"))
	}
	return c.shortfall != "", nil
}

// preparePool waits until the Environment's pool has a pod to give. A pod keeps the values that its Secrets and
// ConfigMaps had when it started, so those that are older than the release are replaced.
func (c *check) preparePool(ctx context.Context) error {
	if c.env == nil {
		return nil
	}
	readsValues := !c.isShared() && slices.ContainsFunc(c.env.Links(), func(link fission.Link) bool {
		return strings.HasPrefix(link.Field, "spec.runtime.") && strings.Contains(link.Field, ".env")
	})
	labels := fmt.Sprintf("%s=%s,%s=true", kube.LabelEnvironmentUID, c.env.UID, kube.LabelPooled)
	release := c.Function.Written
	return c.awaitPods(ctx, labels, func() ([]corev1.Pod, bool, error) {
		pods, err := c.Client.Pods(ctx, c.PodNamespace, labels)
		isFresh := true
		for _, p := range pods {
			if err == nil && readsValues && !c.OnlyWarms && !c.IsServing && !kube.IsEnding(p) &&
				p.CreationTimestamp.Time.Before(release) {
				isFresh, err = false, c.Client.DeletePod(ctx, p, time.Second)
			}
		}
		return pods, isFresh && slices.ContainsFunc(pods, kube.IsReady), err
	})
}

// prepareDeployment gives a newdeploy or container Function as many pods as it should start with. Its autoscaler
// takes them away again if the traffic does not need them.
func (c *check) prepareDeployment(ctx context.Context) error {
	minScale, maxScale := c.Function.Scale()
	c.Pods = max(1, minScale, min(c.Pods, maxScale))
	if c.Pods == minScale {
		return nil
	}
	labels := c.ownLabels()
	return c.awaitPods(ctx, labels, func() ([]corev1.Pod, bool, error) {
		deployments, err := kubeapi.ListAs[appsv1.Deployment](ctx, c.Client, kube.Deployment, c.PodNamespace, labels)
		for _, d := range deployments {
			if err == nil && (d.Spec.Replicas == nil || int(*d.Spec.Replicas) < c.Pods) {
				id := fission.ID{Kind: kube.Deployment, Namespace: d.Namespace, Name: d.Name}
				err = c.Client.Scale(ctx, id, "", c.Pods)
			}
		}
		return nil, len(deployments) > 0, err
	})
}

// isStale is true of a pod that runs what a Function was before the engine changed it in place.
func (c *check) isStale(p corev1.Pod) bool {
	changed, _ := strconv.Atoi(c.Function.Annotation(api.AnnotationGeneration))
	switch {
	case !rollout.WasChangedInPlace(c.Function.Object), c.IsServing:
		return false
	case p.Labels[kube.LabelExecutor] == string(fission.Poolmgr):
		generation, _ := strconv.Atoi(p.Labels[kube.LabelGeneration])
		return generation < changed && (generation > 0 || !c.OnlyWarms)
	}
	return p.CreationTimestamp.Time.Before(c.Function.Written)
}

// endStalePods waits until no such pod could answer. The router keeps its connections to those of a Deployment.
func (c *check) endStalePods(ctx context.Context) error {
	return c.awaitPods(ctx, c.ownLabels(), func() ([]corev1.Pod, bool, error) {
		pods, err := c.pods(ctx)
		isPooled, isClear := c.Function.Executor() == fission.Poolmgr, true
		var fresh []corev1.Pod
		for _, p := range pods {
			if !c.isStale(p) {
				fresh = append(fresh, p)
				continue
			}
			isClear = isClear && isPooled && kube.IsEnding(p)
			drain := api.DrainTime(c.Function.Object)
			hasLongGrace := p.DeletionGracePeriodSeconds != nil &&
				*p.DeletionGracePeriodSeconds > int64(drain.Seconds())
			if err == nil && (isPooled && !kube.IsEnding(p) || hasLongGrace) {
				err = c.Client.DeletePod(ctx, p, drain)
			}
		}
		if err == nil && !isClear {
			c.Report(api.Loading, "the pods of its last release are ending")
			err = c.findFailure(ctx, fresh)
		}
		return fresh, isClear, err
	})
}

func (c *check) loadOnce(ctx context.Context) error {
	// A newdeploy pod is ready only once its code has loaded, but a container's as soon as it has started.
	if c.Function.Executor() != fission.Poolmgr {
		err := c.watchLoading(ctx, nil)
		if err != nil || c.loader() == nil {
			return err
		}
	}
	return c.Router.WithRoute(ctx, c.Function, c.Token, func(call Caller) error {
		// The request hangs for minutes while Fission tries pod after pod, so the pods are watched meanwhile.
		calling, stop := context.WithCancel(ctx)
		var last atomic.Pointer[Answer]
		var calls sync.WaitGroup
		calls.Go(func() {
			_ = wait.PollUntilContextCancel(calling, time.Second, true, func(ctx context.Context) (bool, error) {
				got := call(ctx, *c.loader())
				last.Store(&got)
				// After a change in place, a router that is behind may have had a pod of the last release answer.
				return got.isFromFunction() && !rollout.WasChangedInPlace(c.Function.Object), nil
			})
		})
		defer calls.Wait()
		defer stop()
		return c.watchLoading(ctx, &last)
	})
}

// watchLoading follows the Function's pods. last is the answer to the latest request, if any are being sent.
func (c *check) watchLoading(ctx context.Context, last *atomic.Pointer[Answer]) error {
	wanted := c.Pods
	if c.Function.Executor() == fission.Poolmgr {
		wanted = 1
	}
	var silentSince, firstServed time.Time
	return c.awaitPods(ctx, c.ownLabels(), func() ([]corev1.Pod, bool, error) {
		var got *Answer
		if last != nil { // it is read first, so that the pods are at least as new
			got = last.Load()
		}
		pods, err := c.pods(ctx)
		pods = slices.DeleteFunc(pods, c.isStale)
		if err := cmp.Or(err, c.findFailure(ctx, pods)); err != nil {
			return nil, false, err
		}
		hasPods, err := c.hasEnoughPods(ctx, pods, wanted, &firstServed)
		switch hasPods = hasPods || c.isShared(); {
		case err != nil:
			return nil, false, err
		case got == nil:
			return pods, hasPods && last == nil, nil
		case c.showsLoaded(*got):
			// poolmgr never marks a pod as loaded if the request that it was loaded for has ended first, as when the
			// engine is killed. It uses that pod all the same.
			isPooled := c.Function.Executor() == fission.Poolmgr
			return pods, hasPods || isPooled && slices.ContainsFunc(pods, kube.IsReady), nil
		case got.cure != "":
			return nil, false, c.wrongAnswer(ctx, *got, "it is called, and that gives")
		case got.isFromFunction() && c.isSignal:
			return nil, false, c.wrongAnswer(ctx, *got, fmt.Sprintf("the %s runtime answers %s %s with", c.runtime.Name,
				c.harmless.Method, c.harmless.Path))
		case got.isFromFunction():
			return nil, false, c.wrongAnswer(ctx, *got, "it has no `check`, and a GET of its route gives")
		}
		if !hasPods || silentSince.IsZero() {
			silentSince = time.Now()
		}
		if time.Since(silentSince) > routerPatience {
			return nil, false, c.wrongAnswer(ctx, *got, "its pod is ready, and the router still gives")
		}
		return pods, false, nil
	})
}

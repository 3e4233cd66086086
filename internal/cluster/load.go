package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/text"
)

// troubleLimit is how long a pod may be unable to start. An operator may be just about to write its Secret.
const troubleLimit = 30 * time.Second

// load waits until the subject's code has loaded in a pod.
func (t *trial) load(ctx context.Context) error {
	pods, _ := t.pods(ctx, t.subject.uid) // watchLoading reports a failure that lasts
	for _, p := range pods {
		t.earlierPods = append(t.earlierPods, p.Metadata.Name)
	}
	// A newdeploy pod is ready only once its code has loaded, but a container's as soon as it has started.
	minScale, _ := t.subject.Scale()
	if t.probe == nil || t.subject.Executor() == fission.Newdeploy && minScale > 0 {
		return t.watchLoading(ctx, nil)
	}
	return t.withRoute(ctx, func(call caller) error {
		// The request can hang for minutes while Fission tries one pod after another, so the pods are watched
		// meanwhile.
		calling, stop := context.WithCancel(ctx)
		var last atomic.Pointer[answer]
		var calls sync.WaitGroup
		last.Store(&answer{body: "none yet"})
		calls.Go(func() {
			_ = wait.PollUntilContextCancel(calling, 2*time.Second, true, func(ctx context.Context) (bool, error) {
				got := call(ctx, *t.probe)
				last.Store(&got)
				return t.showsLoaded(got), nil
			})
		})
		defer calls.Wait()
		defer stop()
		if err := t.watchLoading(ctx, &last); err != nil {
			return err
		}
		_, err := t.awaitMark(ctx, t.subject.id(), (*live).hasLoaded)
		return err
	})
}

func (t *trial) showsLoaded(got answer) bool {
	if t.isRuntimeProbe {
		return t.probe.Accepts(got.status, got.body)
	}
	if t.subject.Executor() == fission.Container {
		return got.isFromFunction()
	}
	return got.status != 0 && got.status < http.StatusInternalServerError && got.status != http.StatusTooManyRequests &&
		!got.isUnrouted()
}

// watchLoading follows the subject's pods. last is the answer to the latest probe, if any are being sent.
func (t *trial) watchLoading(ctx context.Context, last *atomic.Pointer[answer]) error {
	var pods []pod
	var troubledSince time.Time
	state := "Fission has started no pod for it"
	err := poll(ctx, t.Timeout, func() (_ bool, err error) {
		// The answer is read first, so that the pods are at least as new.
		isAnswered := last == nil || last.Load().status != 0 &&
			(t.subject.Executor() != fission.Container || t.showsLoaded(*last.Load()))
		if pods, err = t.podsOrPool(ctx); err != nil {
			state = err.Error()
			return false, nil //nolint:nilerr // the API server may be restarting
		}
		// An earlier check may have failed for a reason that has since gone, and its pods take minutes to end.
		pods = slices.DeleteFunc(pods, func(p pod) bool {
			return p.isEnding() && slices.Contains(t.earlierPods, p.Metadata.Name)
		})
		if isAnswered && t.hasEnough(pods) {
			return true, nil
		}
		for i, p := range pods {
			why, isFinal := p.trouble()
			if why == "" && t.hasFailedToLoad(ctx, p) {
				// Such a pod does not try again by itself.
				id := fission.ID{Kind: "Pod", Namespace: p.Metadata.Namespace, Name: p.Metadata.Name}
				if slices.Contains(t.earlierPods, id.Name) && t.delete(ctx, "v1", id, nil) == nil {
					continue
				}
				why, isFinal = "Fission gave up loading it into pod "+id.Name, true
			}
			if why == "" {
				continue
			}
			state, troubledSince = why, cmp.Or(troubledSince, time.Now())
			if pods[0], pods[i] = p, pods[0]; isFinal || time.Since(troubledSince) > troubleLimit {
				return false, errTimeout
			}
			return false, nil
		}
		if len(pods) > 0 {
			state = fmt.Sprintf("it has not loaded after %s", t.Timeout)
		}
		return false, nil
	})
	if !errors.Is(err, errTimeout) {
		return err
	}
	if last != nil && last.Load().status != 0 {
		state += "; the router answers " + last.Load().String()
	}
	var needs []string
	for _, id := range targets(t.subject.Object) {
		if id.Kind == fission.Secret || id.Kind == fission.ConfigMap {
			needs = append(needs, id.String())
		}
	}
	if len(needs) > 0 {
		state += "; it needs " + text.List(needs) + " to exist"
	}
	return t.failure(ctx, pods, "its code does not load: %s", state)
}

// hasEnough reports whether the pods show that the subject has loaded.
func (t *trial) hasEnough(pods []pod) bool {
	minScale, _ := t.subject.Scale()
	isPooled := t.subject.Executor() == fission.Poolmgr
	if isPooled {
		minScale = 1
	}
	loaded := slices.DeleteFunc(slices.Clone(pods), func(p pod) bool {
		return !p.isReady() || isPooled && !p.isLoaded()
	})
	return len(loaded) >= max(1, minScale)
}

// podsOrPool returns the subject's pods or, while poolmgr has given it none, those that it could get.
func (t *trial) podsOrPool(ctx context.Context) ([]pod, error) {
	pods, err := t.pods(ctx, t.subject.uid)
	if err != nil || len(pods) > 0 || t.subject.Executor() != fission.Poolmgr {
		return pods, err
	}
	return listAs[pod](ctx, t.Client, "v1", "Pod", t.installations.functionNamespace(t.id.Namespace),
		"executorType=poolmgr,managed=true,"+labelEnvironmentName+"="+environmentOf(t.subject.Object).Name)
}

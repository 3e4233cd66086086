package simulation_test

import (
	"context"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fission-krm/fission-krm/internal/cluster/kubeapi"
	"github.com/fission-krm/fission-krm/internal/engine/api"
	"github.com/fission-krm/fission-krm/internal/engine/control"
	"github.com/fission-krm/fission-krm/internal/engine/driver"
	"github.com/fission-krm/fission-krm/internal/engine/rollout"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/fission/kube"
)

// controller does what controller-runtime does for the real loop: it keeps a cache for each kind, and a queue.
type controller struct {
	*process
	loop    *control.Reconciler
	cache   objects
	watches map[fission.Kind]*watch
	queue   map[fission.ID]*job
}

type job struct {
	// isQueued means that a step is to come, after the one that isRunning.
	isQueued, isRunning bool
	timerAt             time.Time
}

// startController starts one. If it is the only one, another follows when a mishap has ended it.
func (w *world) startController(name string, isRestarted bool) *controller {
	c := &controller{
		process: w.startProcess(name, true), cache: objects{}, watches: map[fission.Kind]*watch{},
		queue: map[fission.ID]*job{},
	}
	engine := &driver.Driver{
		Options: rollout.Options{Controller: string(w.live.get(control.CRD()).UID)}, Client: c.client,
		Prober: prober{c.process}, Report: func(kubeapi.Event) {},
		Wake: func(id fission.ID) {
			w.Lock()
			defer w.Unlock()
			c.enqueue(id)
		},
	}
	c.loop = &control.Reconciler{
		Engine: engine, Cache: c, Retire: func(fission.ID) {},
		Announce: func(_ context.Context, before *api.FissionRollout, now api.Status, _ bool) {
			w.Lock()
			defer w.Unlock()
			w.news = append(w.news, control.NewsOf(before.Status, now)...)
		},
	}
	for _, o := range w.live.list(append(driver.Kinds(), kube.Pod)...) {
		c.store(o.id, o)
	}
	w.controllers = append(w.controllers, c)
	w.after(w.between(name, time.Millisecond, time.Second), func() { go engine.Patrol(c.ctx) })
	context.AfterFunc(c.ctx, func() {
		w.Lock()
		c.kill()
		w.controllers = slices.DeleteFunc(w.controllers, func(other *controller) bool { return other == c })
		if isRestarted {
			w.after(max(c.downtime, time.Millisecond), func() { w.startController(name, true) })
		}
		w.Unlock()
		engine.Close()
	})
	return c
}

func (c *controller) notice(id fission.ID, o *stored) {
	if c.watches[id.Kind] == nil {
		c.watches[id.Kind] = &watch{}
	}
	lag := max(0, time.Until(c.w.lagUntil[id.Kind]), time.Until(c.pausedUntil)) +
		c.w.between(c.name+string(id.Kind), 100*time.Microsecond, 5*time.Millisecond)
	c.watches[id.Kind].deliver(c.w, lag, func() { c.store(id, o) })
}

func (c *controller) store(id fission.ID, o *stored) {
	before := c.cache.get(id)
	c.cache.set(id, o)
	if id.Kind == kube.Pod {
		c.enqueue(c.loop.ConcernedByPodOf(types.UID(id.Name))...)
		return
	}
	versionOf := func(o *stored) control.Version {
		if o == nil {
			return control.Version{}
		}
		return control.Version{ResourceVersion: o.ResourceVersion, Keys: o.keys}
	}
	c.enqueue(c.loop.Concerned(id, versionOf(before), versionOf(o))...)
}

func (c *controller) enqueue(ids ...fission.ID) {
	for _, id := range ids {
		if c.queue[id] == nil {
			c.queue[id] = &job{}
		}
		if j := c.queue[id]; !j.isQueued && !c.isDead {
			if j.isQueued = true; !j.isRunning {
				c.schedule(id)
			}
		}
	}
}

func (c *controller) schedule(id fission.ID) {
	c.w.after(c.w.between(c.name+id.Name, time.Millisecond, 30*time.Millisecond), func() { c.work(id) })
}

func (c *controller) work(id fission.ID) {
	w, j := c.w, c.queue[id]
	if c.awaitEndOfPause(); c.isDead {
		return
	}
	j.isQueued, j.isRunning = false, true
	w.countStep()
	w.Unlock()
	after, err := c.loop.Reconcile(c.ctx, id)
	w.Lock()
	if err != nil {
		w.trace("%s fails on %s: %v", c.name, id.Name, err)
	}
	if j.isRunning = false; j.isQueued {
		c.schedule(id)
	}
	// The queue keeps only the earliest time for each.
	if at := time.Now().Add(after); after > 0 && (j.timerAt.IsZero() || at.Before(j.timerAt)) {
		j.timerAt = at
		w.after(after, func() {
			if j.timerAt.Equal(at) {
				j.timerAt = time.Time{}
				c.enqueue(id)
			}
		})
	}
}

// Get implements driver.Reader.
func (c *controller) Get(_ context.Context, id fission.ID) (*kube.Object, error) {
	c.w.Lock()
	defer c.w.Unlock()
	if o := c.cache.get(id); o != nil {
		c.w.reads++
		return o.Object, nil
	}
	return nil, nil
}

// Find implements driver.Reader.
func (c *controller) Find(_ context.Context, q driver.Query) (found []*kube.Object, _ error) {
	c.w.Lock()
	defer c.w.Unlock()
	for _, o := range c.cache[q.Kind] {
		if slices.Contains(o.keys, q.Key) {
			found = append(found, o.Object)
		}
	}
	slices.SortFunc(found, func(a, b *kube.Object) int { return strings.Compare(a.Name(), b.Name()) })
	if found = driver.Choose(q, found, (*kube.Object).Name); driver.RoundsOf(namespace, []string{q.Key}) == nil {
		c.w.reads += len(found)
	}
	return found, nil
}

// IsFresh implements driver.Reader.
func (*controller) IsFresh() bool { return false }

// Pods implements driver.Reader.
func (c *controller) Pods(_ context.Context, function types.UID) ([]corev1.Pod, error) {
	c.w.Lock()
	defer c.w.Unlock()
	if c.cache.get(idOf(kube.Pod, string(function))) == nil {
		return nil, nil
	}
	return []corev1.Pod{{Status: corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{{Ready: true}}}}}, nil
}

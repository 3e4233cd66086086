package kubelet

import (
	"context"
	"os"
	"path/filepath"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// pod is a Pod that this kubelet runs.
type pod struct {
	*Config
	// object is the Pod as it was first seen. Its spec does not change.
	object  *corev1.Pod
	dir     string
	network *podNetwork

	// wanted ends when the Pod is deleted, and allowed when its grace period is over.
	wanted, allowed context.Context
	unwant, kill    context.CancelFunc

	initContainers, containers []*container

	mu       sync.Mutex // guards the containers' statuses, and what follows
	reported corev1.PodStatus
	finished bool
}

func (k *kubelet) newPod(ctx context.Context, object *corev1.Pod) *pod {
	p := &pod{Config: &k.Config, object: object, dir: filepath.Join(k.Dir, string(object.UID))}
	p.wanted, p.unwant = context.WithCancel(ctx)
	p.allowed, p.kill = context.WithCancel(ctx)
	for _, spec := range object.Spec.InitContainers {
		p.initContainers = append(p.initContainers, p.newContainer(spec))
	}
	for _, spec := range object.Spec.Containers {
		p.containers = append(p.containers, p.newContainer(spec))
	}
	return p
}

// terminate starts the Pod's grace period. Of several, the first to end counts.
func (p *pod) terminate(graceSeconds int64) {
	p.unwant()
	time.AfterFunc(gracePeriod(graceSeconds), p.kill)
}

func gracePeriod(seconds int64) time.Duration {
	const shortest = 2 // as in Kubernetes
	return time.Duration(max(seconds, shortest)) * time.Second
}

// run takes the Pod through its life, and removes it once it is deleted.
func (p *pod) run(ctx context.Context) {
	if err := p.runContainers(ctx); err != nil {
		p.Log.Printf("%s/%s: %v", p.object.Namespace, p.object.Name, err)
	}
	p.report(ctx, func() { p.finished = true })
	<-p.wanted.Done()
	options := metav1.NewPreconditionDeleteOptions(string(p.object.UID))
	options.GracePeriodSeconds = new(int64(0))
	err := p.Client.CoreV1().Pods(p.object.Namespace).Delete(ctx, p.object.Name, *options)
	if err != nil && !apierrors.IsNotFound(err) {
		p.Log.Printf("deleting %s/%s: %v", p.object.Namespace, p.object.Name, err)
	}
}

func (p *pod) runContainers(ctx context.Context) (err error) {
	if p.network, err = p.Network.attach(); err != nil {
		return err
	}
	defer p.network.Close()
	defer os.RemoveAll(p.dir)
	p.report(ctx, func() {})
	// A Secret or ConfigMap may be on its way.
	for err := p.writeVolumes(ctx); err != nil; err = p.writeVolumes(ctx) {
		if !pause(p.wanted, time.Second) {
			return err
		}
	}
	policy, initPolicy := p.object.Spec.RestartPolicy, p.object.Spec.RestartPolicy
	if policy == corev1.RestartPolicyAlways {
		initPolicy = corev1.RestartPolicyOnFailure
	}
	for _, c := range p.initContainers {
		if c.keepRunning(ctx, initPolicy); !c.succeeded() {
			return nil
		}
	}
	var running sync.WaitGroup
	for _, c := range p.containers {
		running.Go(func() { c.keepRunning(ctx, policy) })
	}
	running.Wait()
	return nil
}

// pause waits for a while, and reports whether the context has lasted.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err() == nil
}

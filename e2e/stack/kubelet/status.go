package kubelet

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
)

// report makes a change to what the kubelet knows of the Pod, and writes the resulting status.
func (p *pod) report(ctx context.Context, change func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change()
	p.reported = p.status()
	pods := p.Client.CoreV1().Pods(p.object.Namespace)
	err := retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		current, err := pods.Get(ctx, p.object.Name, metav1.GetOptions{})
		if err != nil || current.UID != p.object.UID {
			return err
		}
		current.Status = p.reported
		_, err = pods.UpdateStatus(ctx, current, metav1.UpdateOptions{})
		return err
	})
	if err != nil && !apierrors.IsNotFound(err) {
		p.Log.Printf("writing the status of %s/%s: %v", p.object.Namespace, p.object.Name, err)
	}
}

func (p *pod) status() corev1.PodStatus {
	status := *p.object.Status.DeepCopy()
	status.HostIP, status.StartTime = p.Network.Node().String(), &p.object.CreationTimestamp
	if p.network != nil {
		status.PodIP = p.network.address.String()
		status.PodIPs = []corev1.PodIP{{IP: status.PodIP}}
	}
	for _, c := range p.initContainers {
		status.InitContainerStatuses = append(status.InitContainerStatuses, c.status)
	}
	for _, c := range p.containers {
		status.ContainerStatuses = append(status.ContainerStatuses, c.status)
	}
	switch {
	case p.finished && all(p.containers, (*container).succeeded):
		status.Phase = corev1.PodSucceeded
	case p.finished:
		status.Phase = corev1.PodFailed
	case all(p.containers, func(c *container) bool { return c.status.ImageID != "" }):
		status.Phase = corev1.PodRunning
	}
	ready := all(p.containers, func(c *container) bool { return c.status.Ready })
	status.Conditions = append(status.Conditions,
		p.condition(corev1.PodInitialized, all(p.initContainers, (*container).succeeded)),
		p.condition(corev1.ContainersReady, ready),
		p.condition(corev1.PodReady, ready))
	return status
}

func (p *pod) condition(kind corev1.PodConditionType, holds bool) corev1.PodCondition {
	condition := corev1.PodCondition{Type: kind, Status: corev1.ConditionFalse, LastTransitionTime: metav1.Now()}
	if holds {
		condition.Status = corev1.ConditionTrue
	}
	for _, before := range p.reported.Conditions {
		if before.Type == kind && before.Status == condition.Status {
			return before
		}
	}
	return condition
}

func all(containers []*container, holds func(*container) bool) bool {
	return !slices.ContainsFunc(containers, func(c *container) bool { return !holds(c) })
}

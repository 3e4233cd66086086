package kubeapi

import (
	"context"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/fission-krm/fission-krm/internal/fission/kube"
)

// ReadWorkload returns those that have the labels.
func (c *Client) ReadWorkload(ctx context.Context, namespace, labels string) (w kube.Workload, err error) {
	if w.Deployments, err = ListAs[appsv1.Deployment](ctx, c, kube.Deployment, namespace, labels); err == nil {
		w.Pods, err = c.Pods(ctx, namespace, labels)
	}
	return w, err
}

package kubeapi

import (
	"context"
	"path"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/fission/kube"
)

// ReadConnector returns that of a trigger, which may be gone.
func (c *Client) ReadConnector(ctx context.Context, trigger fission.ID) (found kube.Connector, _ error) {
	w, err := c.ReadWorkload(ctx, trigger.Namespace, metav1.FormatLabelSelector(
		&metav1.LabelSelector{MatchLabels: kube.ConnectorLabels(trigger.Name)}))
	w.Deployments = slices.DeleteFunc(w.Deployments, func(d appsv1.Deployment) bool {
		return d.Name != trigger.Name || !slices.ContainsFunc(d.OwnerReferences, func(o metav1.OwnerReference) bool {
			return o.Kind == string(fission.QueueTrigger)
		})
	})
	for _, d := range w.Deployments {
		found.Function, found.ResourceVersion = functionCalledBy(d.Spec.Template.Spec, trigger.Name), d.ResourceVersion
		if d.Spec.Replicas != nil {
			found.Replicas = int(*d.Spec.Replicas)
		}
	}
	w.Pods = slices.DeleteFunc(w.Pods, func(p corev1.Pod) bool {
		return functionCalledBy(p.Spec, trigger.Name) == "" || hasEnded(p)
	})
	for _, p := range w.Pods {
		found.Called = append(found.Called, functionCalledBy(p.Spec, trigger.Name))
		found.HasReadyPod = found.HasReadyPod || kube.IsReady(p)
	}
	found.Trouble = w.FirstTrouble()
	return found, err
}

// hasEnded is also true of a pod that is only still listed, as on a node that is lost.
func hasEnded(p corev1.Pod) bool {
	return p.Status.Phase == corev1.PodFailed || p.Status.Phase == corev1.PodSucceeded ||
		kube.IsEnding(p) && p.DeletionTimestamp.Time.Before(time.Now())
}

func functionCalledBy(pod corev1.PodSpec, trigger string) string {
	endpoint, isConnector := kube.Variable(pod, "HTTP_ENDPOINT")
	if source, _ := kube.Variable(pod, "SOURCE_NAME"); !isConnector || source.Value != trigger {
		return ""
	}
	return path.Base(endpoint.Value)
}

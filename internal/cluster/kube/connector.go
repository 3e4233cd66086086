package kube

import (
	"context"
	"path"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fission-krm/fission-krm/internal/fission"
)

// Connector is what Fission runs for a queue trigger that uses KEDA. Each pod has the name of one Function in its
// settings, so it is those, and not the trigger, that say where messages go.
type Connector struct {
	// Function is the one that its Deployment names. It is "" if there is no Deployment.
	Function        string
	Replicas        int
	ResourceVersion string
	// Called has those that its pods name.
	Called      []string
	HasReadyPod bool
	Trouble     Trouble
}

// ConnectorLabels returns those of the Deployment and the pods of a trigger's connector.
func ConnectorLabels(trigger string) map[string]string { return map[string]string{"app": trigger} }

// ReadConnector returns that of a trigger, which may be gone.
func (c *Client) ReadConnector(ctx context.Context, trigger fission.ID) (found Connector, _ error) {
	w, err := c.ReadWorkload(ctx, trigger.Namespace, metav1.FormatLabelSelector(
		&metav1.LabelSelector{MatchLabels: ConnectorLabels(trigger.Name)}))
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
		found.HasReadyPod = found.HasReadyPod || IsReady(p)
	}
	found.Trouble = w.FirstTrouble()
	return found, err
}

// hasEnded is also true of a pod that is only still listed, as on a node that is lost.
func hasEnded(p corev1.Pod) bool {
	return p.Status.Phase == corev1.PodFailed || p.Status.Phase == corev1.PodSucceeded ||
		IsEnding(p) && p.DeletionTimestamp.Time.Before(time.Now())
}

func functionCalledBy(pod corev1.PodSpec, trigger string) string {
	endpoint, isConnector := Variable(pod, "HTTP_ENDPOINT")
	if source, _ := Variable(pod, "SOURCE_NAME"); !isConnector || source.Value != trigger {
		return ""
	}
	return path.Base(endpoint.Value)
}

// Calls reports whether it may send a Function any message.
func (c Connector) Calls(function string) bool {
	return function != "" && (c.Function == function || slices.Contains(c.Called, function))
}

// HasRolledTo reports whether all messages go to a Function. KEDA starts and ends pods as they come and go.
func (c Connector) HasRolledTo(function string) bool {
	return c.Function == function && (c.HasReadyPod || c.Trouble.Why == "") &&
		!slices.ContainsFunc(c.Called, func(other string) bool { return other != function })
}

// Variable returns one that any container of a pod has.
func Variable(pod corev1.PodSpec, name string) (_ corev1.EnvVar, isSet bool) {
	for _, container := range pod.Containers {
		if i := slices.IndexFunc(container.Env, func(v corev1.EnvVar) bool { return v.Name == name }); i >= 0 {
			return container.Env[i], true
		}
	}
	return corev1.EnvVar{}, false
}

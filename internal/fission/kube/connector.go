package kube

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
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

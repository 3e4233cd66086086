package kube

import (
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
)

// Workload is some Deployments with their pods.
type Workload struct {
	Deployments []appsv1.Deployment
	Pods        []corev1.Pod
}

// Trouble is why a pod does not start. The zero value is none.
type Trouble struct {
	// Pod is the zero Pod if none could be made.
	Pod corev1.Pod
	Why string
	// Cure is set if the cause is a quota or a full cluster.
	Cure string
	// IsFinal means that no further attempt will help.
	IsFinal bool
}

func (t Trouble) String() string { return strings.TrimSuffix(t.Why+"; "+t.Cure, "; ") }

// Trouble is FirstTrouble while no pod is ready. If one is, it is a node that has a problem.
func (w Workload) Trouble() Trouble {
	if slices.ContainsFunc(w.Pods, IsReady) {
		return Trouble{}
	}
	return w.FirstTrouble()
}

// FirstTrouble returns that of any of the pods, or of one that is yet to be made.
func (w Workload) FirstTrouble() Trouble {
	for _, p := range w.Pods {
		if trouble := troubleOf(p); trouble.Why != "" && !IsEnding(p) {
			return trouble
		}
	}
	for _, d := range w.Deployments {
		for _, c := range d.Status.Conditions {
			if c.Type != appsv1.DeploymentReplicaFailure || c.Status != corev1.ConditionTrue {
				continue
			}
			_, cause, _ := strings.Cut(c.Message, " is forbidden: ") // after the name of a pod that never was
			if strings.HasPrefix(cause, "exceeded quota") {
				return lackOfRoom(corev1.Pod{}, cause, "raise that quota")
			}
			return Trouble{Why: fmt.Sprintf("the Deployment %s can make no pod (%s)", d.Name, c.Message)}
		}
	}
	return Trouble{}
}

func lackOfRoom(p corev1.Pod, cause, cure string) Trouble {
	return Trouble{
		Pod: p, Why: "there is no room for a pod (" + strings.TrimSuffix(cause, ".") + ")",
		Cure: cure + ", or end other pods, since an old and a new release run side by side",
	}
}

func troubleOf(p corev1.Pod) Trouble {
	for _, c := range p.Status.Conditions {
		if c.Type == corev1.PodScheduled && c.Reason == corev1.PodReasonUnschedulable {
			return lackOfRoom(p, c.Message, "add a node that it fits on")
		}
	}
	t := Trouble{Pod: p}
	for _, s := range slices.Concat(p.Status.InitContainerStatuses, p.Status.ContainerStatuses) {
		switch waiting := s.State.Waiting; {
		case s.RestartCount >= 2 && !s.Ready:
			t.Why, t.IsFinal = fmt.Sprintf("container %s of pod %s keeps exiting", s.Name, p.Name), true
			return t
		case waiting == nil, slices.Contains([]string{"", "ContainerCreating", "PodInitializing"}, waiting.Reason):
		case strings.Contains(waiting.Reason, "Image"):
			t.Why = fmt.Sprintf("the image %s cannot be pulled (%s: %s)", imageOf(p, s.Name), waiting.Reason,
				waiting.Message)
			t.IsFinal = waiting.Reason == "InvalidImageName" || waiting.Reason == "ErrImageNeverPull"
			return t
		default:
			t.Why = fmt.Sprintf("pod %s cannot start (%s: %s)", p.Name, waiting.Reason, waiting.Message)
		}
	}
	return t
}

func imageOf(p corev1.Pod, container string) string {
	for _, c := range slices.Concat(p.Spec.InitContainers, p.Spec.Containers) {
		if c.Name == container {
			return c.Image
		}
	}
	return ""
}

package kube

import (
	"cmp"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	corev1 "k8s.io/api/core/v1"

	"github.com/fission-krm/fission-krm/internal/fission"
)

// Labels that Fission puts on pods and Deployments.
const (
	LabelExecutor       = "executorType"
	LabelFunctionName   = "functionName"
	LabelFunctionUID    = "functionUid"
	LabelEnvironment    = "environmentName"
	LabelEnvironmentUID = "environmentUid"
	// LabelPooled is "true" on a pod of poolmgr's until that is given to a Function.
	LabelPooled = "managed"
	// LabelGeneration is that of the Function, when poolmgr gave it the pod.
	LabelGeneration = "fission.io/function-generation"
	// FetcherContainer is the container that brings the code into a function's pod.
	FetcherContainer = "fetcher"
)

// PodID returns the identity of a pod.
func PodID(p corev1.Pod) fission.ID {
	return fission.ID{Kind: Pod, Namespace: p.Namespace, Name: p.Name}
}

// IsEnding reports whether a pod is being deleted.
func IsEnding(p corev1.Pod) bool { return p.DeletionTimestamp != nil }

// IsReady reports whether all of a pod's containers are, and it is not being deleted.
func IsReady(p corev1.Pod) bool {
	isUnready := func(s corev1.ContainerStatus) bool { return !s.Ready }
	statuses := p.Status.ContainerStatuses
	return !IsEnding(p) && len(statuses) > 0 && !slices.ContainsFunc(statuses, isUnready)
}

// IsServing reports whether a pod has loaded its Function, and is ready. poolmgr says the first in an annotation.
func IsServing(p corev1.Pod) bool {
	return IsReady(p) && (p.Labels[LabelExecutor] != string(fission.Poolmgr) || p.Annotations["svcHost"] != "")
}

// CountServing returns how many of the pods are.
func CountServing(pods []corev1.Pod) (count int) {
	for _, p := range pods {
		if IsServing(p) {
			count++
		}
	}
	return count
}

// CodeVolume is the one in which the fetcher puts a function's code.
const CodeVolume = "userfunc"

// RuntimeContainer returns the name of the container that runs a function's code. Fission lists a pod's containers in
// any order, and names that one for the Environment or the Function, unless the Environment gives it another name.
func RuntimeContainer(p corev1.Pod) string {
	for _, isIt := range []func(corev1.Container) bool{
		func(c corev1.Container) bool {
			return c.Name == cmp.Or(p.Labels[LabelEnvironment], p.Labels[LabelFunctionName])
		},
		func(c corev1.Container) bool {
			return slices.ContainsFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool { return m.Name == CodeVolume })
		},
		func(corev1.Container) bool { return true },
	} {
		for _, container := range p.Spec.Containers {
			if container.Name != FetcherContainer && isIt(container) {
				return container.Name
			}
		}
	}
	return ""
}

// RunningImage returns the image that some pods run their code on, as it is written in their spec, but with its digest.
// It is empty if they differ, or if no registry is known to have that digest, as after `kind load`.
func RunningImage(pods []corev1.Pod) string {
	var images []string
	for _, p := range pods {
		container := RuntimeContainer(p)
		asked := slices.IndexFunc(p.Spec.Containers, func(c corev1.Container) bool { return c.Name == container })
		for _, s := range p.Status.ContainerStatuses {
			if s.Name == container && s.ImageID != "" && !IsEnding(p) {
				images = append(images, withDigestOf(p.Spec.Containers[asked].Image, s.ImageID))
			}
		}
	}
	if images = slices.Compact(images); len(images) != 1 {
		return ""
	}
	return images[0]
}

func withDigestOf(image, imageID string) string {
	asked, err := name.ParseReference(image)
	if _, hasDigest := asked.(name.Digest); err == nil && hasDigest {
		return image
	}
	got, gotErr := name.NewDigest(strings.TrimPrefix(imageID, "docker-pullable://"))
	if err != nil || gotErr != nil || got.Context().Name() != asked.Context().Name() {
		return ""
	}
	return image + "@" + got.DigestStr()
}

// Exits returns how often the container that runs a function's code has ended.
func Exits(p corev1.Pod) int {
	for _, s := range p.Status.ContainerStatuses {
		switch {
		case s.Name != RuntimeContainer(p):
		case s.State.Terminated != nil, s.State.Waiting != nil && s.LastTerminationState.Terminated != nil:
			return int(s.RestartCount) + 1
		default:
			return int(s.RestartCount)
		}
	}
	return 0
}

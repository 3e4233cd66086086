package cluster

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/parallel"
)

// pod is the part of a Pod that says how far it has got.
type pod struct {
	Metadata metav1.ObjectMeta `json:"metadata"`
	Spec     struct {
		Containers []podContainer `json:"containers"`
	} `json:"spec"`
	Status struct {
		ContainerStatuses []containerStatus `json:"containerStatuses"`
	} `json:"status"`
}

type podContainer struct {
	Name  string `json:"name"`
	Image string `json:"image"`
}

type containerStatus struct {
	Name         string `json:"name"`
	ImageID      string `json:"imageID"`
	Ready        bool   `json:"ready"`
	RestartCount int    `json:"restartCount"`
	State        struct {
		Waiting struct {
			Reason  string `json:"reason"`
			Message string `json:"message"`
		} `json:"waiting"`
	} `json:"state"`
}

// Labels that Fission's executor puts on pods.
const (
	labelFunctionUID     = "functionUid"
	labelEnvironmentName = "environmentName"
	// specializedPods selects those of poolmgr that have left their pool for a Function.
	specializedPods = "executorType=poolmgr,managed=false"
)

func (p pod) isEnding() bool { return p.Metadata.DeletionTimestamp != nil }

func (p pod) isReady() bool {
	statuses := p.Status.ContainerStatuses
	return !p.isEnding() && len(statuses) > 0 && !slices.ContainsFunc(statuses, func(s containerStatus) bool {
		return !s.Ready
	})
}

// isLoaded reports whether poolmgr has finished loading a Function into the pod.
func (p pod) isLoaded() bool { return p.Metadata.Annotations["svcHost"] != "" }

// trouble says why a pod does not start. It is final if the pod has been given up, or keeps crashing.
func (p pod) trouble() (why string, isFinal bool) {
	if p.isEnding() {
		if p.Metadata.Labels["managed"] == "false" && p.Metadata.Labels["executorType"] == string(fission.Poolmgr) &&
			!p.isLoaded() {
			return "Fission gave up loading it into pod " + p.Metadata.Name, true
		}
		return "", false
	}
	for _, s := range p.Status.ContainerStatuses {
		switch waiting := s.State.Waiting; {
		case s.RestartCount >= 2 && !s.Ready:
			return fmt.Sprintf("container %s of pod %s keeps exiting", s.Name, p.Metadata.Name), true
		case !slices.Contains([]string{"", "ContainerCreating", "PodInitializing"}, waiting.Reason):
			why = fmt.Sprintf("pod %s cannot start: %s %s", p.Metadata.Name, waiting.Reason, waiting.Message)
		}
	}
	return why, false
}

// hasFailedToLoad reports whether the fetcher of a newdeploy pod has given up. Only its log says so: it does not exit,
// and stays unready until its liveness probe restarts it minutes later.
func (c *Client) hasFailedToLoad(ctx context.Context, p pod) bool {
	if p.isReady() || p.isEnding() || p.Metadata.Labels["executorType"] != string(fission.Newdeploy) {
		return false
	}
	log, err := c.log(ctx, p, "fetcher", "3")
	return err == nil && bytes.Contains(log, []byte("error specializing function pod"))
}

func (c *Client) log(ctx context.Context, p pod, container, lines string) ([]byte, error) {
	return c.rest.Get().AbsPath("/api/v1/namespaces", p.Metadata.Namespace, "pods", p.Metadata.Name, "log").
		Param("container", container).Param("tailLines", lines).Param("limitBytes", "8192").
		SetHeader("Accept", "*/*").DoRaw(ctx)
}

// logTail returns the end of each container's log, or says why it cannot.
func (c *Client) logTail(ctx context.Context, p pod) string {
	var logs strings.Builder
	for _, container := range p.Spec.Containers {
		lines := "25"
		if container.Name == "fetcher" { // it logs each of its retries
			lines = "3"
		}
		log, err := c.log(ctx, p, container.Name, lines)
		if err != nil {
			log = []byte("cannot be read: " + err.Error())
		}
		if len(log) > 0 {
			fmt.Fprintf(&logs, "\nThe log of %s in pod %s:\n%s", container.Name, p.Metadata.Name,
				bytes.TrimRight(log, "\n"))
		}
		logs.WriteString(cureFor(string(log)))
	}
	return logs.String()
}

// cureFor returns a line of advice on a failure that Fission reports in its own words, or "".
func cureFor(failure string) string {
	switch {
	case !strings.Contains(failure, "is a symlink; refusing to extract"):
		return ""
	case strings.Contains(failure, "node_modules/.bin/"):
		return "\nFission refuses the links that npm makes in node_modules/.bin; " +
			"put the line `bin-links=false` in an .npmrc beside package.json."
	}
	return "\nFission refuses a link in what a build leaves; have the build copy its target, or remove it."
}

// removeStalePods deletes the pods that poolmgr leaves behind: those of a Function that is gone, if it is among
// the given ones or ran on a generated Environment, and those on an Environment that their Function has left.
// The latter would otherwise go on serving. Without the right to, it does nothing.
func (c *Client) removeStalePods(ctx context.Context, namespace string, all installations, unused []*live) error {
	// In this order, a pod whose Function is missing cannot be that of a new one.
	pods, err := listAs[pod](ctx, c, "v1", "Pod", all.functionNamespace(namespace),
		specializedPods+",functionNamespace="+namespace)
	if err != nil || len(pods) == 0 {
		return ignoreForbidden(err)
	}
	functions, err := c.read(ctx, []string{namespace}, fission.Function)
	if err != nil {
		return err
	}
	environments, isUnused := map[string]string{}, map[string]bool{}
	for _, fn := range functions {
		environments[string(fn.uid)] = environmentOf(fn.Object).Name
	}
	for _, fn := range unused {
		isUnused[string(fn.uid)] = true
	}
	return parallel.Limit(requests, len(pods), func(i int) error {
		meta := pods[i].Metadata
		uid := meta.Labels[labelFunctionUID]
		environment, exists := environments[uid]
		isOurs := meta.Annotations[fission.AnnotationGenerator] != ""
		if pods[i].isEnding() ||
			!isUnused[uid] && (!isOurs || exists && environment == meta.Labels[labelEnvironmentName]) {
			return nil
		}
		return ignoreForbidden(c.delete(ctx, "v1", fission.ID{Kind: "Pod", Namespace: meta.Namespace, Name: meta.Name}, nil))
	})
}

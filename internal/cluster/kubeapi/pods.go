package kubeapi

import (
	"context"
	"io"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/fission/kube"
	"github.com/fission-krm/fission-krm/internal/support/node"
)

// Pods returns the pods that have the labels.
func (c *Client) Pods(ctx context.Context, namespace, labels string) ([]corev1.Pod, error) {
	return ListAs[corev1.Pod](ctx, c, kube.Pod, namespace, labels)
}

// LogOptions say which log to read, and how much of its end.
type LogOptions struct {
	Container string
	Lines     int
	// Previous asks for that of the container's run before this one.
	Previous, Follow bool
}

// OpenLog returns a container's log.
func (c *Client) OpenLog(ctx context.Context, p corev1.Pod, options LogOptions) (io.ReadCloser, error) {
	client, err := c.rest, error(nil)
	if options.Follow { // with no timeout
		client, err = rest.UnversionedRESTClientFor(c.config)
	}
	if err != nil {
		return nil, err
	}
	return client.Get().AbsPath("/api/v1/namespaces", p.Namespace, "pods", p.Name, "log").
		Param("container", options.Container).Param("tailLines", strconv.Itoa(options.Lines)).
		Param("previous", strconv.FormatBool(options.Previous)).Param("follow", strconv.FormatBool(options.Follow)).
		SetHeader("Accept", "*/*").Stream(ctx)
}

// Log returns the end of a container's log, or "" if it cannot be read.
func (c *Client) Log(ctx context.Context, p corev1.Pod, options LogOptions) string {
	log, err := c.OpenLog(ctx, p, options)
	if err != nil {
		return ""
	}
	defer log.Close()
	data, _ := io.ReadAll(io.LimitReader(log, 1<<20)) // what has come may hold the cause
	return strings.TrimRight(string(data), "\n")
}

// DeletePod ends a pod within a time, or within its own grace period if that is shorter.
func (c *Client) DeletePod(ctx context.Context, p corev1.Pod, within time.Duration) error {
	options := metav1.DeleteOptions{GracePeriodSeconds: new(int64(within.Seconds()))}
	own := p.Spec.TerminationGracePeriodSeconds
	if own != nil && *own < *options.GracePeriodSeconds {
		options.GracePeriodSeconds = nil
	}
	return c.Delete(ctx, kube.PodID(p), options)
}

// UsedByOtherPods returns the Secrets and ConfigMaps that the pods of a namespace refer to, other than Fission's.
func (c *Client) UsedByOtherPods(ctx context.Context, namespace string) (map[fission.ID]bool, error) {
	used := map[fission.ID]bool{}
	err := c.Each(ctx, kube.Pod, namespace, "!"+kube.LabelExecutor, func(u *unstructured.Unstructured) error {
		// A container function holds a pod's spec, and the table of references knows that.
		spec := node.Map(node.F("podspec", kube.View(u).Spec()))
		for _, id := range fission.New(fission.APIVersion, string(fission.Function), namespace, "", spec).Targets() {
			used[id] = true
		}
		return nil
	})
	return used, err
}

package e2e

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	fissionv1 "github.com/fission/fission/pkg/apis/core/v1"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fission-krm/fission-krm/pkg/fission"
)

// Source with one of these words in it does not build. It is short enough to be stored as it is.
const (
	brokenSource  = "BROKEN"
	endlessSource = "ENDLESS"
)

// inBackground repeats step until the test ends.
func inBackground(t *testing.T, pause time.Duration, step func(context.Context)) {
	t.Helper()
	var wg sync.WaitGroup
	t.Cleanup(wg.Wait)
	wg.Go(func() {
		for t.Context().Err() == nil {
			step(t.Context())
			time.Sleep(pause)
		}
	})
}

// runFission stands in for Fission's builder manager and executor, with the writes that they make.
// Each takes some steps, so that there is time to get ahead of them. What fails is tried again.
func (c *cluster) runFission(t *testing.T, namespace string) {
	t.Helper()
	inBackground(t, 100*time.Millisecond, func(ctx context.Context) {
		var packages fissionv1.PackageList
		var functions fissionv1.FunctionList
		_ = c.List(ctx, &packages, client.InNamespace(namespace))
		_ = c.List(ctx, &functions, client.InNamespace(namespace))
		for _, pkg := range packages.Items {
			c.build(ctx, &pkg)
		}
		for _, fn := range functions.Items {
			if fn.Spec.InvokeStrategy.ExecutionStrategy.ExecutorType == fissionv1.ExecutorTypeNewdeploy && fn.Annotations["test/pods"] != "never" {
				c.deploy(ctx, &fn)
			}
		}
	})
}

func (c *cluster) build(ctx context.Context, pkg *fissionv1.Package) {
	source := pkg.Spec.Source.Literal
	switch status := pkg.Status.BuildStatus; {
	case status == "" && pkg.Spec.Source.IsEmpty():
		pkg.Status.BuildStatus = fissionv1.BuildStatusNone
	case status == "":
		pkg.Status.BuildStatus = fissionv1.BuildStatusPending
	case status == fissionv1.BuildStatusPending:
		pkg.Status.BuildStatus = fissionv1.BuildStatusRunning
	case status != fissionv1.BuildStatusRunning || bytes.Contains(source, []byte(endlessSource)):
		return
	case bytes.Contains(source, []byte(brokenSource)):
		pkg.Status.BuildStatus, pkg.Status.BuildLog = fissionv1.BuildStatusFailed, `pip install\nSyntaxError on line 1\n`
	default:
		pkg.Spec.Deployment = fissionv1.Archive{Type: fissionv1.ArchiveTypeUrl, URL: "http://storagesvc/v1/archive?id=" + pkg.Name}
		if c.Update(ctx, pkg) != nil {
			return
		}
		pkg.Status.BuildStatus = fissionv1.BuildStatusSucceeded
	}
	_ = c.Status().Update(ctx, pkg)
}

func (c *cluster) deploy(ctx context.Context, fn *fissionv1.Function) {
	labels := map[string]string{fissionv1.FUNCTION_UID: string(fn.UID)}
	d := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Name: string(fn.UID), Namespace: fn.Namespace, Labels: labels}}
	if c.Get(ctx, client.ObjectKeyFromObject(d), d) != nil {
		d.Spec = appsv1.DeploymentSpec{Selector: &metav1.LabelSelector{MatchLabels: labels}, Template: corev1.PodTemplateSpec{
			ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "fn", Image: "fn"}}},
		}}
		_ = c.Create(ctx, d)
	} else if d.Status.AvailableReplicas == 0 {
		d.Status = appsv1.DeploymentStatus{Replicas: 1, ReadyReplicas: 1, AvailableReplicas: 1}
		_ = c.Status().Update(ctx, d)
	}
}

// history is every write to the Fission objects of a namespace.
type history struct {
	cluster   *cluster
	namespace string
	mu        sync.Mutex
	events    []watch.Event
}

func (c *cluster) record(t *testing.T, namespace string) *history {
	t.Helper()
	h := &history{cluster: c, namespace: namespace}
	for _, kind := range fission.Kinds() {
		w, err := c.Watch(t.Context(), listOf(kind), client.InNamespace(namespace), &client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: "0"}})
		require.NoError(t, err)
		go func() {
			for e := range w.ResultChan() {
				if h.mu.Lock(); e.Type != watch.Error {
					h.events = append(h.events, e)
				}
				h.mu.Unlock()
			}
		}()
	}
	return h
}

func revision(e watch.Event) int {
	n, _ := strconv.Atoi(e.Object.(*unstructured.Unstructured).GetResourceVersion())
	return n
}

// outages replays the writes in etcd's order, and returns each reference that was broken after any of them.
func (h *history) outages(t *testing.T) []string {
	t.Helper()
	var broken []string
	require.Eventually(t, func() bool { // until the watches have caught up
		var state map[string]string
		state, broken = h.replay()
		now := map[string]string{}
		for _, o := range h.cluster.objects(t, h.namespace) {
			now[string(o.Kind())+"/"+o.Name()] = field(o, "metadata.resourceVersion")
		}
		return len(now) > 0 && maps.Equal(state, now)
	}, 30*time.Second, 100*time.Millisecond)
	return broken
}

func (h *history) replay() (versions map[string]string, broken []string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	state := map[string]*unstructured.Unstructured{}
	text := func(u *unstructured.Unstructured, path ...string) (s string) {
		if u != nil {
			s, _, _ = unstructured.NestedString(u.Object, path...)
		}
		return s
	}
	for _, e := range slices.SortedFunc(slices.Values(h.events), func(a, b watch.Event) int { return cmp.Compare(revision(a), revision(b)) }) {
		u := e.Object.(*unstructured.Unstructured)
		if state[u.GetKind()+"/"+u.GetName()] = u; e.Type == watch.Deleted {
			delete(state, u.GetKind()+"/"+u.GetName())
		}
		for key, u := range state {
			for kind, path := range map[string][]string{"Package": {"spec", "package", "packageref", "name"}, "Function": {"spec", "functionref", "name"}, "Environment": {"spec", "environment", "name"}} {
				name := text(u, path...)
				status := text(state[kind+"/"+name], "status", "buildstatus")
				if name != "" && (state[kind+"/"+name] == nil || kind == "Package" && status != "succeeded" && status != "none") {
					broken = append(broken, fmt.Sprintf("at %d: %s refers to %s/%s (%q)", revision(e), key, kind, name, status))
				}
			}
		}
	}
	versions = map[string]string{}
	for key, u := range state {
		versions[key] = u.GetResourceVersion()
	}
	return versions, broken
}

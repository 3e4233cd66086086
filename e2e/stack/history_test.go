package stack_test

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/fission-krm/fission-krm/internal/fission"
)

// history is every write to the Fission objects of a namespace.
type history struct {
	namespace string
	mu        sync.Mutex
	events    []watch.Event
}

func record(t *testing.T, namespace string) *history {
	t.Helper()
	h := &history{namespace: namespace}
	for _, kind := range fission.Kinds() {
		w, err := resource(t, kind, namespace).Watch(t.Context(), metav1.ListOptions{ResourceVersion: "0"})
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
	eventually(t, func() string { // until the watches have caught up
		var state map[string]string
		state, broken = h.replay()
		now := map[string]string{}
		for _, o := range list(t, h.namespace, fission.Kinds()...) {
			now[string(o.Kind())+"/"+o.Name()] = field(o, "metadata.resourceVersion")
		}
		return unless(len(now) > 0 && maps.Equal(state, now), "the watches have not caught up")
	})
	return broken
}

func (h *history) replay() (versions map[string]string, broken []string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	state, versions := map[string]*unstructured.Unstructured{}, map[string]string{}
	text := func(u *unstructured.Unstructured, path ...string) (s string) {
		if u != nil {
			s, _, _ = unstructured.NestedString(u.Object, path...)
		}
		return s
	}
	for _, e := range slices.SortedFunc(slices.Values(h.events), func(a, b watch.Event) int {
		return cmp.Compare(revision(a), revision(b))
	}) {
		u := e.Object.(*unstructured.Unstructured)
		if versions[u.GetKind()+"/"+u.GetName()] = u.GetResourceVersion(); e.Type == watch.Deleted {
			delete(versions, u.GetKind()+"/"+u.GetName())
		}
		if state[u.GetKind()+"/"+u.GetName()] = u; e.Type == watch.Deleted || u.GetDeletionTimestamp() != nil {
			delete(state, u.GetKind()+"/"+u.GetName())
		}
		for key, u := range state {
			for kind, path := range map[string][]string{"Package": {"spec", "package", "packageref", "name"},
				"Function": {"spec", "functionref", "name"}, "Environment": {"spec", "environment", "name"}} {
				name := text(u, path...)
				status := text(state[kind+"/"+name], "status", "buildstatus")
				if name != "" && (state[kind+"/"+name] == nil || kind == "Package" && status != "succeeded" &&
					status != "none") {
					broken = append(broken, fmt.Sprintf("at %d: %s refers to %s/%s (%q)", revision(e), key, kind, name,
						status))
				}
			}
		}
	}
	return versions, broken
}

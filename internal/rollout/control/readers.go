package control

import (
	"context"
	"maps"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/kube"
	"github.com/fission-krm/fission-krm/internal/rollout/driver"
)

// question is one thing that a step has asked the cache for: an object by its name, or all that have a key.
type question struct {
	fission.ID
	key string
}

// readers knows what the last step of each rollout has asked for. A change is news to exactly those that would now get
// another answer, so there is no list of what depends on what that could miss a case.
type readers struct {
	mu         sync.Mutex
	byQuestion map[question]map[fission.ID]bool
	byReader   map[fission.ID][]question
}

// note comes before the cache is asked, so that no change falls between the two.
func (r *readers) note(reader fission.ID, q question) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.byQuestion == nil {
		r.byQuestion, r.byReader = map[question]map[fission.ID]bool{}, map[fission.ID][]question{}
	}
	if r.byQuestion[q] == nil {
		r.byQuestion[q] = map[fission.ID]bool{}
	}
	if !r.byQuestion[q][reader] {
		r.byQuestion[q][reader], r.byReader[reader] = true, append(r.byReader[reader], q)
	}
}

func (r *readers) forget(reader fission.ID) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, q := range r.byReader[reader] {
		if delete(r.byQuestion[q], reader); len(r.byQuestion[q]) == 0 {
			delete(r.byQuestion, q)
		}
	}
	delete(r.byReader, reader)
}

func (r *readers) of(questions ...question) (ids []fission.ID) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, q := range questions {
		ids = slices.AppendSeq(ids, maps.Keys(r.byQuestion[q]))
	}
	return ids
}

func podsOf(function types.UID) question {
	return question{fission.ID{Kind: kube.Pod}, string(function)}
}

// notingReader is the cache, as one rollout reads it.
type notingReader struct {
	cache   driver.Reader
	readers *readers
	reader  fission.ID
}

func (n notingReader) Get(ctx context.Context, id fission.ID) (*kube.Object, error) {
	n.readers.note(n.reader, question{ID: id})
	return n.cache.Get(ctx, id)
}

func (n notingReader) Find(ctx context.Context, q driver.Query) ([]*kube.Object, error) {
	n.readers.note(n.reader, question{fission.ID{Kind: q.Kind, Namespace: q.Namespace}, q.Key})
	return n.cache.Find(ctx, q)
}

func (n notingReader) Pods(ctx context.Context, function types.UID) ([]corev1.Pod, error) {
	n.readers.note(n.reader, podsOf(function))
	return n.cache.Pods(ctx, function)
}

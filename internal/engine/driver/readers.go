package driver

import (
	"context"
	"maps"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/fission/kube"
)

// question is one thing that a step has asked a Reader for: an object by its name, or all that have a key.
type question struct {
	fission.ID
	key string
}

// Readers knows what the last step of each rollout has asked for. A change is news to exactly those that would now get
// another answer, so there is no list of what depends on what that could miss a case.
type Readers struct {
	mu         sync.Mutex
	byQuestion map[question]map[fission.ID]bool
	byReader   map[fission.ID][]question
}

// note comes before the question is put, so that no change falls between the two.
func (r *Readers) note(reader fission.ID, q question) {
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

// Reading returns a Reader for the next step of a rollout or a round, and forgets what its last has asked for.
func (r *Readers) Reading(from Reader, reader fission.ID) Reader {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, q := range r.byReader[reader] {
		if delete(r.byQuestion[q], reader); len(r.byQuestion[q]) == 0 {
			delete(r.byQuestion, q)
		}
	}
	delete(r.byReader, reader)
	return notingReader{from, r, reader}
}

// Of returns those that an object with these Keys is news to. Call it with the object as it was, and as it is.
func (r *Readers) Of(id fission.ID, keys []string) []fission.ID {
	questions := []question{{ID: id}}
	for _, key := range keys {
		questions = append(questions, question{id.WithName(""), key})
	}
	return r.of(questions...)
}

// OfPods is Of for a pod of a Function.
func (r *Readers) OfPods(function types.UID) []fission.ID { return r.of(podsOf(function)) }

func (r *Readers) of(questions ...question) (ids []fission.ID) {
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

type notingReader struct {
	Reader
	readers *Readers
	reader  fission.ID
}

func (n notingReader) Get(ctx context.Context, id fission.ID) (*kube.Object, error) {
	n.readers.note(n.reader, question{ID: id})
	return n.Reader.Get(ctx, id)
}

func (n notingReader) Find(ctx context.Context, q Query) ([]*kube.Object, error) {
	n.readers.note(n.reader, question{fission.ID{Kind: q.Kind, Namespace: q.Namespace}, q.Key})
	return n.Reader.Find(ctx, q)
}

func (n notingReader) Pods(ctx context.Context, function types.UID) ([]corev1.Pod, error) {
	n.readers.note(n.reader, podsOf(function))
	return n.Reader.Pods(ctx, function)
}

package kubeapi

import (
	"sync"
	"time"
)

// Recent is a costly reading that many share for a while.
type Recent[T any] struct {
	mu     sync.Mutex
	value  T
	readAt time.Time
}

// Get returns the last reading if it is younger than maxAge, and otherwise takes another.
func (r *Recent[T]) Get(maxAge time.Duration, read func() (T, error)) (T, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if time.Since(r.readAt) > maxAge {
		value, err := read()
		if err != nil {
			return value, err
		}
		r.value, r.readAt = value, time.Now()
	}
	return r.value, nil
}

// Last returns the last reading that has succeeded, however old.
func (r *Recent[T]) Last() (_ T, isKnown bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.value, !r.readAt.IsZero()
}

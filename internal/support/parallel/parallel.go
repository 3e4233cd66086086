// Package parallel runs independent steps on all cores, with a result that
// does not depend on how they were scheduled.
package parallel

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"runtime/debug"
	"sync"
	"sync/atomic"
)

// Each calls step for 0 to n-1 and joins the errors in that order. A panic is an error.
func Each(n int, step func(i int) error) error {
	return Limit(runtime.GOMAXPROCS(0), n, step)
}

// Limit is Each with a given number of workers.
func Limit(workers, n int, step func(i int) error) error {
	errs := make([]error, n)
	var next atomic.Int64
	work := func() {
		for i := int(next.Add(1)) - 1; i < n; i = int(next.Add(1)) - 1 {
			errs[i] = Protect(func() error { return step(i) })
		}
	}
	var wg sync.WaitGroup
	for range min(workers, n) - 1 {
		wg.Go(work)
	}
	work()
	wg.Wait()
	return errors.Join(errs...)
}

// Protect turns a panic of work into an error, so that one input cannot end a process that serves many.
func Protect(work func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("internal error: %v; please report it, with this trace:\n%s", cause, debug.Stack())
		}
	}()
	return work()
}

// Abandon runs work on another goroutine, and returns early if ctx ends. The work then runs on, unheeded.
func Abandon[Result any](ctx context.Context, work func() (Result, error)) (Result, error) {
	var result, none Result
	done := make(chan error, 1)
	go func() {
		done <- Protect(func() (err error) {
			result, err = work()
			return err
		})
	}()
	select {
	case err := <-done:
		return result, err
	case <-ctx.Done():
		return none, ctx.Err()
	}
}

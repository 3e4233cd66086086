// Package parallel runs independent steps on all cores, with a result that
// does not depend on how they were scheduled.
package parallel

import (
	"errors"
	"runtime"
	"sync"
	"sync/atomic"
)

// Each calls step for 0 to n-1 and joins the errors in that order.
func Each(n int, step func(i int) error) error {
	return Limit(runtime.GOMAXPROCS(0), n, step)
}

// Limit is Each with a given number of workers.
func Limit(workers, n int, step func(i int) error) error {
	errs := make([]error, n)
	var next atomic.Int64
	work := func() {
		for i := int(next.Add(1)) - 1; i < n; i = int(next.Add(1)) - 1 {
			errs[i] = step(i)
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

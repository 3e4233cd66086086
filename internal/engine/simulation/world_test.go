// Package simulation_test runs the real driver, the controller's loop and `apply` through random histories, on a fake
// API server and a fake clock. It knows nothing of how the engine decides: it sees writes, statuses and exit codes, as
// a cluster and its users do.
//
// A history is a function of its seed. Reads take no time, and all else happens at an instant of its own, which is
// drawn from the seed and the clock rather than from a shared generator. So the order of goroutines does not matter.
package simulation_test

import (
	"fmt"
	"hash/fnv"
	"sync"
	"time"

	"github.com/fission-krm/fission-krm/internal/fission"
)

const namespace = "shop"

func idOf(kind fission.Kind, name string) fission.ID {
	return fission.ID{Kind: kind, Namespace: namespace, Name: name}
}

// world is a cluster, with all who act on it. Its lock is held for every look at it, and never while time passes.
type world struct {
	sync.Mutex
	setting
	seed  uint64
	start time.Time

	server
	router
	scaler
	deployment
	engines
	operating
	promises

	// story says what users and faults have done, and with isTraced also each write.
	story    []string
	isTraced bool
	// broken is the first promise that was not kept. isOver stops all that would still happen.
	broken string
	isOver bool
}

// draw returns a number that depends only on the seed, the time and a label.
func (w *world) draw(label string) uint64 {
	hash := fnv.New64a()
	_, _ = hash.Write([]byte(label))
	x := hash.Sum64() ^ w.seed*0x9e3779b97f4a7c15 ^ uint64(time.Since(w.start))
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

func (w *world) between(label string, shortest, longest time.Duration) time.Duration {
	return shortest + time.Duration(w.draw(label)%uint64(longest-shortest))
}

// after does something later, under the lock.
func (w *world) after(delay time.Duration, do func()) {
	time.AfterFunc(delay, func() {
		w.Lock()
		defer w.Unlock()
		if !w.isOver {
			do()
		}
	})
}

// sleep lets time pass for one who holds the lock.
func (w *world) sleep(duration time.Duration) {
	w.Unlock()
	defer w.Lock()
	time.Sleep(duration)
}

func (w *world) tell(format string, args ...any) {
	w.story = append(w.story, fmt.Sprintf("%9.3f s  ", time.Since(w.start).Seconds())+fmt.Sprintf(format, args...))
}

func (w *world) trace(format string, args ...any) {
	if w.isTraced {
		w.tell("    "+format, args...)
	}
}

// breaks ends the history.
func (w *world) breaks(format string, args ...any) {
	if !w.isOver {
		w.broken = fmt.Sprintf(format, args...)
		w.tell("BROKEN: %s", w.broken)
		w.end()
	}
}

func (w *world) end() {
	w.isOver = true
	for _, p := range w.processes {
		p.kill()
	}
}

// watch delivers changes late, and in their order.
type watch struct{ last time.Time }

func (q *watch) deliver(w *world, lag time.Duration, do func()) {
	at := time.Now().Add(lag)
	if !at.After(q.last) {
		at = q.last.Add(time.Nanosecond)
	}
	q.last = at
	w.after(time.Until(at), do)
}

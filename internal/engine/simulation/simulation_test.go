package simulation_test

import (
	"flag"
	"fmt"
	"runtime"
	"runtime/debug"
	"sync/atomic"
	"testing"
	"time"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the seed of the first history")
	histories = flag.Uint64("histories", 2000/playedOneIn, "how many histories to play")
	playFor   = flag.Duration("for", 0, "play until this time is up, however many histories that is")
	isTraced  = flag.Bool("writes", false, "show each write of a history that fails")
	tolerated = flag.Int64("failures", 3, "how many histories may fail before the rest are given up")
)

func TestRandomHistories(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(800)) // the heap is small, and all of it is garbage soon
	var played, failed atomic.Int64
	start := time.Now()
	t.Cleanup(func() { t.Logf("%d histories from the seed %d, in %s", played.Load(), *firstSeed, time.Since(start)) })
	var taken atomic.Uint64
	var all installations
	for worker := range runtime.GOMAXPROCS(0) {
		t.Run(fmt.Sprint(worker), func(t *testing.T) {
			t.Parallel()
			for failed.Load() < *tolerated {
				i := taken.Add(1) - 1
				if *playFor == 0 && i >= *histories || *playFor > 0 && time.Since(start) > *playFor {
					return
				}
				h := randomHistory(*firstSeed + i)
				if w := all.play(t, h, false, h.take); w.broken != "" {
					failed.Add(1)
					h = all.shortest(t, h, w.kindOfBreach())
					if short := all.play(t, h, *isTraced, h.take); short.broken != "" {
						w = short
					}
					t.Errorf("%s\nTo repeat it: make simulate SEED=%d HISTORIES=1\n%s", w.broken, h.seed, w.report())
				}
				played.Add(1)
			}
		})
	}
}

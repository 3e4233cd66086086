package judge

import "time"

// Guard judges a release for as long as it serves, one stretch of time after another. There is no end of those, so it
// takes two bad ones in a row for trouble, unless the first has been long.
type Guard struct {
	// Trouble has the figures of the first stretch that was. It is known only if the guard HasSeenEnough.
	Trouble       string
	HasSeenEnough bool

	watch      Watch
	ownHistory Baseline
	isSuspect  bool
}

// With returns the guard after another reading. A route that has no baseline is held to its own past.
func (g Guard) With(s Subject, r Reading, baseline Baseline) Guard {
	const enoughRequests, tooMany, longStretch = 50, 1000, 10 * time.Minute
	if g.watch.moments == nil {
		g.watch, g.ownHistory = r.StartOf(s).Watch(), r.Baseline(s.Reversed(), r.At.Add(-time.Hour), nil)
		return g
	}
	g.watch = g.watch.With(s, r)
	verdict, requests := g.watch.Judge(baseline.Over(g.ownHistory)), g.watch.Answers().Requests
	isLong := g.watch.Duration() >= longStretch
	switch {
	case verdict.Finding >= FailsAll:
		if g.Trouble == "" && (g.isSuspect || isLong) {
			g.Trouble, g.HasSeenEnough = verdict.Figures, true
		}
		g.isSuspect = true
	case verdict.Finding == NoWorse && (requests >= enoughRequests || isLong && requests > 0):
		g.Trouble, g.HasSeenEnough, g.isSuspect = "", true, false
		g.ownHistory = g.watch.Record(g.ownHistory)
	case requests < tooMany || g.watch.Duration() < time.Minute:
		return g
	}
	g.watch = r.StartOf(s).Watch()
	return g
}

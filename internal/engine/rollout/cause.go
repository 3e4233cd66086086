package rollout

import (
	"strings"

	"github.com/fission-krm/fission-krm/internal/engine/ledger"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/fission/kube"
	"github.com/fission-krm/fission-krm/internal/support/text"
)

// This file keeps the end of the log of a release that has gone badly, since its pods are soon gone.

// KeptLogLines and longestLog bound what a ledger holds of each.
const KeptLogLines, longestLog = 40, 4 << 10

// WantsLogOf returns the Function whose log a decision could use, or nil. That is only once its traffic has left, so
// that no way back waits for a log.
func (s State) WantsLogOf() *kube.Object {
	rev := awaitingLog(s.Ledger)
	if rev == nil {
		return nil
	}
	fn := first(s.Functions, func(fn *kube.Object) bool { return fn.Name() == rev.LogFrom })
	if fn == nil || s.hasTraffic(fn.Name()) {
		return nil
	}
	return fn
}

func awaitingLog(l *ledger.Ledger) *ledger.Revision {
	for i := 0; l != nil && i < len(l.Revisions); i++ {
		if rev := l.Revisions[len(l.Revisions)-1-i]; rev.LogFrom != "" {
			return rev
		}
	}
	return nil
}

// noteLog keeps that of WantsLogOf. It stops waiting for one whose Function is gone, or serves again.
func (d *decider) noteLog() {
	rev := awaitingLog(d.ledger)
	switch {
	case rev == nil:
	case d.WantsLogOf() != nil && d.WantsLogOf().Name() == rev.LogFrom:
		keepLog(rev, d.Log)
		if rev.LogFrom = ""; rev.Failure != nil {
			rev.Failure = new(*rev.Failure)
			rev.Failure.Cause = text.Visible(text.LastError(rev.Log))
		}
	case d.function(rev.LogFrom) == nil, d.ledger.Serving() != nil && d.ledger.Serving().Function == rev.LogFrom:
		d.relyOn(d.idOf(fission.Function, rev.LogFrom))
		rev.LogFrom = ""
	}
}

func keepLog(rev *ledger.Revision, log string) {
	lines := strings.Split(log[max(0, len(log)-longestLog):], "\n")
	rev.Log = strings.ToValidUTF8(strings.Join(lines[max(0, len(lines)-KeptLogLines):], "\n"), "?")
}

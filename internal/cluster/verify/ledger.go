package verify

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/fission-krm/fission-krm/internal/engine/api"
	"github.com/fission-krm/fission-krm/internal/engine/ledger"
	"github.com/fission-krm/fission-krm/internal/engine/rollout"
	"github.com/fission-krm/fission-krm/internal/project/promote"
)

// This file reads from a ledger how a release has done. It asks the cluster nothing.

// function is one whose release is to be promoted.
type function struct {
	Cluster
	rollout *api.FissionRollout
	wanted  rollout.Release
	ledger  *ledger.Ledger
}

func (f function) command(name string) string {
	return fmt.Sprintf("`fission-krm %s %s -n %s%s`", name, f.rollout.Name, f.rollout.Namespace, f.TargetFlags)
}

// differences is empty for a revision that is the wanted release.
func (f function) differences(rev *ledger.Revision) []string {
	release, err := rollout.ReleaseOf(f.rollout.ID(), rev)
	if err != nil {
		return []string{"all that is known of it"}
	}
	return release.DifferencesFrom(f.wanted)
}

func (f function) isWanted(rev *ledger.Revision) bool { return len(f.differences(rev)) == 0 }

// byLedger returns nil if the wanted release is the stable one, has all of the traffic, and has been checked.
func (f function) byLedger() *promote.Refusal {
	l := f.ledger
	stable, candidate, trial := l.Revision(l.Stable), l.Revision(l.Candidate), l.Trial()
	isRolledBack := l.IsHeldBack() && !f.isWanted(l.Revision(l.Hold.To)) &&
		(f.isWanted(l.Revision(l.Wanted.Revision)) || f.isWanted(stable))
	switch {
	case !l.RemovedAt.IsZero():
		return refuse("it is not what the cluster serves, as the function has been removed; deploy it again")
	case isRolledBack:
		return refuse("it was rolled back; deploy a fix, or try it again with %s", f.command("retry"))
	case f.isWanted(candidate):
		return f.byCandidate(candidate)
	case stable == nil:
		return refuse("it is not what the cluster serves, where no release has passed yet; deploy it")
	case !f.isWanted(stable):
		return refuse("it is not what the cluster serves (against revision %d: %s); deploy it first",
			stable.Number, strings.Join(f.differences(stable), "; "))
	case trial != nil:
		return refuse("it is not what the cluster serves, as revision %d has %d%% of the traffic; pull that release",
			trial.Number, trial.Weight)
	case stable.Failure != nil:
		return refuse("it has passed, and now fails: %s", stable.Failure.Message)
	case stable.Function == "":
		return refuse("it is not what the cluster serves, as its Function is being repaired")
	case !stable.Ran.IsChecked:
		return refuse("revision %d serves, but no check of it is on record; %s makes one", stable.Number,
			f.command("retry"))
	}
	return nil
}

func (f function) byCandidate(rev *ledger.Revision) *promote.Refusal {
	settings := f.rollout.Spec.Settings.WithDefaults()
	switch {
	case rev.Failure != nil:
		return refuse("revision %d has failed: %s. Deploy a fix, or try it again with %s", rev.Number,
			strings.TrimSuffix(rev.Failure.Message, "."), f.command("retry"))
	case rev.State == ledger.Waiting:
		return tooEarly("revision %d waits for %s, and after that %s", rev.Number, f.command("approve"),
			left(max(f.Soak, settings.Observe.Duration)))
	case rev != f.ledger.Trial():
		return tooEarly("revision %d has no traffic yet, and after that %s", rev.Number,
			left(max(f.Soak, settings.Observe.Duration)))
	}
	trial := settings.Observe.Duration - rev.Evidence.Watched - f.Now.Sub(cmp.Or(rev.Evidence.WatchedAt, f.Now))
	if steps := settings.Canary.Steps; slices.Contains(steps, rev.Weight) && rev.Weight < 100 {
		trial += time.Duration(len(steps)-slices.Index(steps, rev.Weight)) * settings.Canary.Interval.Duration
	}
	remaining := left(max(trial, f.Soak-f.Now.Sub(rev.MovedAt)))
	if trial <= 0 {
		return tooEarly("revision %d is still observed, until it has had enough calls or %s ends that; then %s",
			rev.Number, f.command("approve"), remaining)
	}
	return tooEarly("revision %d is still observed; %s", rev.Number, remaining)
}

func (f function) bySoak(stable *ledger.Revision) *promote.Refusal {
	served := max(0, f.Now.Sub(stable.MovedAt))
	if served >= f.Soak {
		return nil
	}
	return tooEarly("revision %d has served for %s, and must soak for %s; %s", stable.Number,
		inWords(served.Truncate(time.Second)), inWords(f.Soak), left(f.Soak-served))
}

func tooEarly(format string, args ...any) *promote.Refusal {
	refusal := refuse(format, args...)
	refusal.IsTooEarly = true
	return refusal
}

func left(d time.Duration) string {
	if d <= 0 {
		return "no time is left"
	}
	return "at least " + inWords((d + time.Second - 1).Truncate(time.Second)) + " is left"
}

// inWords writes a duration as a config would: 30m, and not 30m0s.
func inWords(d time.Duration) string {
	return strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(d.String())
}

func verdictOn(rev *ledger.Revision) string {
	if rev.Approval.Overrules {
		return strings.TrimSuffix("someone has approved it against a verdict; "+rev.Verdict, "; ")
	}
	return cmp.Or(rev.Verdict, "it passed its check, and was not judged")
}

package operate

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/fission-krm/fission-krm/internal/cluster/kubeapi"
	"github.com/fission-krm/fission-krm/internal/engine/ledger"
)

// sameApproval is how close two approvals must be to count as one. Otherwise the second of two people who approve at
// once would skip the step that the first has begun.
const sameApproval = 10 * time.Second

// Approve lets a function and its group go on from where they wait.
func (o Operator) Approve(ctx context.Context, name string) ([]*Function, error) {
	return o.carryOut(ctx, func(r *reading) (plan, error) {
		f, err := r.Find(name)
		if err != nil {
			return plan{}, err
		}
		p := plan{functions: r.groupOf(f)}
		if i := slices.IndexFunc(p.functions, func(member *Function) bool { return member.Hold != nil }); i >= 0 {
			return p, fmt.Errorf("%s is rolled back, so there is nothing to approve", p.functions[i].Name)
		}
		isStopped := slices.ContainsFunc(p.functions, func(member *Function) bool {
			candidate := member.candidate()
			return candidate != nil && (candidate.State == ledger.Waiting || candidate.Failure.CanBeOverruled())
		})
		for _, member := range p.functions {
			switch rev := member.candidate(); {
			case rev == nil:
			case isStopped && rev != member.Trial():
				overrules := rev.Approval.Overrules || rev.Failure.CanBeOverruled()
				rev.Approval = ledger.Approval{At: r.now, Overrules: overrules}
				p.edited = append(p.edited, member)
			case rev.IsApproved() && r.now.Sub(rev.Approval.At).Abs() < sameApproval:
				p.notes = append(p.notes, kubeapi.Event{ID: member.ID, Action: kubeapi.Unchanged, Reason: fmt.Sprintf(
					"revision %d was approved a moment ago; to skip its next step too, run this again in %s",
					rev.Number, sameApproval)})
			case rev.State == ledger.OnTrial:
				rev.Approval.At, rev.Approval.Weight = r.now, rev.Weight
				p.edited = append(p.edited, member)
			}
		}
		if len(p.edited)+len(p.notes) == 0 && !f.wasJustApproved(r.now) {
			return p, f.nothingToApprove()
		}
		return p, nil
	})
}

func (f *Function) wasJustApproved(now time.Time) bool {
	return f.Candidate == 0 && f.Stable != 0 && now.Sub(f.stable().Approval.At).Abs() < sameApproval
}

func (f *Function) nothingToApprove() error {
	switch candidate := f.candidate(); {
	case candidate == nil:
		return fmt.Errorf("%s has no release that waits", f.Name)
	case candidate.Failure != nil:
		return fmt.Errorf("only a verdict on its traffic can be overruled, and revision %d of %s has failed before it "+
			"had any: %s", candidate.Number, f.Name, candidate.Failure.Message)
	case candidate.State == ledger.Passed:
		return fmt.Errorf("revision %d of %s has done well already", candidate.Number, f.Name)
	default:
		return fmt.Errorf("revision %d of %s has yet to pass its check, with all of its group; approve it then",
			candidate.Number, f.Name)
	}
}

// Retry ends the rollback of a function and its group, or tries again what has failed. If there is neither, it gives
// what serves new pods.
func (o Operator) Retry(ctx context.Context, name string) ([]*Function, error) {
	return o.carryOut(ctx, func(r *reading) (plan, error) {
		f, err := r.Find(name)
		if err != nil {
			return plan{}, err
		}
		p := plan{functions: r.groupOf(f)}
		isUnsettled := func(member *Function) bool { return member.Hold != nil || member.Candidate != 0 }
		for _, member := range p.functions {
			switch {
			case !isUnsettled(member) && slices.ContainsFunc(p.functions, isUnsettled):
			case member.isFollowed():
				p.retried = append(p.retried, member)
			default:
				member.Request.IsRetry, p.edited = true, append(p.edited, member)
			}
		}
		return p, nil
	})
}

package apply

import (
	"context"
	"time"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/kube"
	"github.com/fission-krm/fission-krm/internal/rollout/api"
	"github.com/fission-krm/fission-krm/internal/rollout/driver"
	"github.com/fission-krm/fission-krm/internal/rollout/ledger"
)

// Retry lets a release that has failed be tried again, with the rest of its group. It reports whether the controller
// will do so. Otherwise the next run of `apply` does.
func Retry(
	ctx context.Context, c *kube.Client, p *Project, wanted *api.FissionRollout, report func(kube.Event),
) (isFollowed bool, _ error) {
	scope := driver.Scope{Namespaces: []string{wanted.Namespace}}
	now, err := scope.Take(ctx, c)
	if err != nil {
		return false, err
	}
	for _, r := range p.Rollouts {
		isMember := r.Namespace == wanted.Namespace && wanted.Spec.Group != nil &&
			ledger.MembershipOf(r) == ledger.MembershipOf(wanted)
		if r != wanted && !isMember {
			continue
		}
		err := RequestRetry(ctx, c, r.ID())
		if err == nil {
			isFollowed = true
			report(kube.Event{ID: r.ID(), Action: kube.Configured, Reason: "it is tried again"})
		} else if kube.IsAbsent(err) {
			err = forgetFailure(ctx, c, now, r, report)
		}
		if err != nil {
			return false, err
		}
	}
	return isFollowed, nil
}

// RequestRetry asks the controller for another attempt.
func RequestRetry(ctx context.Context, c *kube.Client, id fission.ID) error {
	annotations := map[string]*string{api.AnnotationRetry: new(time.Now().Format(time.RFC3339Nano))}
	_, err := c.Merge(ctx, id, kube.Change{Metadata: kube.ChangedMetadata{Annotations: annotations}})
	return err
}

func forgetFailure(
	ctx context.Context, c *kube.Client, now *driver.Snapshot, r *api.FissionRollout, report func(kube.Event),
) error {
	const reason = "its failure is forgotten"
	if pkg := now.Object(r.Spec.Function.Refers(fission.Package)); pkg != nil && pkg.BuildStatus() == "failed" {
		if _, err := c.Rebuild(ctx, pkg); err != nil {
			return err
		}
		report(kube.Event{ID: pkg.ID(), Action: kube.Configured, Reason: reason})
	}
	l, err := now.LedgerOf(ctx, r)
	if l == nil || l.Candidate == 0 || l.Revision(l.Candidate).Failure == nil {
		return err
	}
	id := ledger.IDOf(r.ID())
	l.Revision(l.Candidate).Attempt = ""
	if stored := now.Object(id); stored == nil {
		_, err = c.Create(ctx, l.Data().Object(id))
	} else {
		_, err = c.Replace(ctx, stored, l.Data().Object(id))
	}
	if err == nil {
		report(kube.Event{ID: r.Spec.Function.ID(), Action: kube.Configured, Reason: reason})
	}
	return err
}

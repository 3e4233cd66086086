package apply

import (
	"context"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/kube"
	"github.com/fission-krm/fission-krm/internal/rollout/api"
)

// Retry lets a release that has failed be tried again, with the rest of its group. It reports whether the controller
// will do so. Otherwise the next run of `apply` does.
func Retry(
	ctx context.Context, c *kube.Client, p *Project, wanted *api.FissionRollout, report func(kube.Event),
) (isFollowed bool, _ error) {
	for _, r := range p.Rollouts {
		isMember := r.Namespace == wanted.Namespace && wanted.Spec.Group != nil &&
			slices.Contains(wanted.Spec.Group.Members, r.Name)
		if r != wanted && !isMember {
			continue
		}
		err := RequestRetry(ctx, c, r.ID())
		if err == nil {
			isFollowed = true
			report(kube.Event{ID: r.ID(), Action: kube.Configured, Reason: "it is tried again"})
		} else if kube.IsAbsent(err) {
			err = forgetFailure(ctx, c, r, report)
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

func forgetFailure(ctx context.Context, c *kube.Client, r *api.FissionRollout, report func(kube.Event)) error {
	ids := []fission.ID{r.Spec.Function.Refers(fission.Package)}
	for _, trigger := range r.Spec.Triggers {
		ids = append(ids, trigger.ID())
	}
	for _, id := range slices.DeleteFunc(ids, func(id fission.ID) bool { return id.Name == "" }) {
		o, err := c.Get(ctx, id)
		if apierrors.IsNotFound(err) {
			continue
		} else if err != nil {
			return err
		}
		record := api.RecordOf(o.Object)
		switch {
		case o.BuildStatus() == "failed":
			_, err = c.Rebuild(ctx, o)
		case record.Rejected != nil:
			record.Rejected.Target = ""
			_, err = c.Merge(ctx, id, kube.Change{Metadata: kube.ChangedMetadata{
				ResourceVersion: o.ResourceVersion,
				Annotations:     map[string]*string{api.AnnotationRecord: new(record.String())},
			}})
		default:
			continue
		}
		if err != nil {
			return err
		}
		report(kube.Event{ID: id, Action: kube.Configured, Reason: "its failure is forgotten"})
	}
	return nil
}

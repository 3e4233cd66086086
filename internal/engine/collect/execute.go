package collect

import (
	"cmp"
	"context"

	"github.com/fission-krm/fission-krm/internal/cluster/kubeapi"
	"github.com/fission-krm/fission-krm/internal/engine/api"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/fission/kube"
	"github.com/fission-krm/fission-krm/internal/support/parallel"
)

// Execute deletes some of a plan's objects, in order, and the pods that poolmgr would leave behind. It stops at one
// that has changed since it was read, since the plan may then be wrong, and returns those that are gone.
func Execute(ctx context.Context, c *kubeapi.Client, objects []*kube.Object) (deleted []*kube.Object, err error) {
	for len(objects) > 0 && err == nil {
		n := 1
		for n < min(len(objects), kubeapi.Parallelism) && objects[n].Kind() == objects[0].Kind() {
			n++
		}
		errs := make([]error, n)
		_ = parallel.Limit(n, n, func(i int) error {
			errs[i] = c.DeleteUnchanged(ctx, objects[i])
			return nil
		})
		for i, failure := range errs {
			if failure == nil {
				deleted = append(deleted, objects[i])
			}
		}
		objects, err = objects[n:], cmp.Or(errs...)
	}
	return deleted, cmp.Or(err, removePods(ctx, c, deleted))
}

// removePods ends those of Functions that are gone. Their requests have had their time. Without the right to, it
// leaves them to Fission's idle timeout.
func removePods(ctx context.Context, c *kubeapi.Client, deleted []*kube.Object) error {
	return parallel.Limit(kubeapi.Parallelism, len(deleted), func(i int) error {
		fn := deleted[i]
		if fn.Kind() != fission.Function {
			return nil
		}
		pods, err := c.Pods(ctx, fn.Namespace(), kube.LabelFunctionUID+"="+string(fn.UID))
		for _, p := range pods {
			if err == nil && fn.Executor() == fission.Poolmgr { // a Deployment takes its own along
				err = c.DeletePod(ctx, p, api.DrainTime(fn.Object))
			}
		}
		return kubeapi.IgnoreForbidden(err)
	})
}

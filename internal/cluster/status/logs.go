package status

import (
	"bufio"
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/fission-krm/fission-krm/internal/cluster/kubeapi"
	"github.com/fission-krm/fission-krm/internal/engine/api"
	"github.com/fission-krm/fission-krm/internal/engine/driver"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/fission/kube"
)

// LogOptions say which log of a function to show.
type LogOptions struct {
	// Build asks for that of its Package.
	Build, Follow bool
	// Lines is how much of the end of each pod's log to start with.
	Lines int
}

// Logs hands each line of some functions' logs to show, with the name of its pod. It follows them through releases.
func (c Cluster) Logs(
	ctx context.Context, rollouts []*api.FissionRollout, opts LogOptions, show func(pod, line string),
) error {
	if opts.Build {
		return c.buildLog(ctx, rollouts[0], opts.Follow, show)
	}
	var readers sync.WaitGroup
	var showing sync.Mutex
	defer readers.Wait()
	isRead := map[string]bool{}
	for {
		pods, err := c.podsOf(ctx, rollouts)
		if err != nil {
			return err
		}
		if len(pods) == 0 && !opts.Follow {
			return fmt.Errorf("%s has no pod now, so it has no log; `fission-krm invoke %[1]s` starts one, and "+
				"`fission-krm status` says why a release has failed", rollouts[0].Spec.Function.LogicalName())
		}
		for _, p := range pods {
			run := fmt.Sprint(p.UID, kube.Exits(p))
			if isRead[run] {
				continue
			}
			log, err := c.Client.OpenLog(ctx, p,
				kubeapi.LogOptions{Container: kube.RuntimeContainer(p), Lines: opts.Lines, Follow: opts.Follow})
			if apierrors.IsBadRequest(err) || apierrors.IsNotFound(err) { // it has not started, or is gone
				continue
			} else if err != nil {
				return fmt.Errorf("the log of %s: %w", kube.PodID(p), err)
			}
			isRead[run] = true
			read := func() {
				defer log.Close()
				for lines := bufio.NewReader(log); ; {
					line, err := lines.ReadString('\n')
					showing.Lock()
					if line != "" {
						show(p.Name, strings.TrimRight(line, "\r\n"))
					}
					showing.Unlock()
					if err != nil {
						return
					}
				}
			}
			if opts.Follow {
				readers.Go(read)
			} else {
				read()
			}
		}
		if !opts.Follow || kubeapi.Sleep(ctx, time.Second) != nil {
			return ctx.Err()
		}
	}
}

// podsOf returns the pods of every release of some functions, the oldest first.
func (c Cluster) podsOf(ctx context.Context, rollouts []*api.FissionRollout) (pods []corev1.Pod, _ error) {
	installations, err := c.Client.Installations(ctx)
	if err != nil {
		return nil, err
	}
	now, err := (&driver.Scope{Namespaces: c.Project.Namespaces, Installations: installations}).Take(ctx, c.Client)
	if err != nil {
		return nil, err
	}
	for _, r := range rollouts {
		for _, fn := range now.FunctionsOf(r.ID()) {
			own, _ := now.Pods(ctx, fn.UID) // a snapshot cannot fail
			pods = append(pods, slices.DeleteFunc(own, kube.IsEnding)...)
		}
	}
	slices.SortStableFunc(pods, func(a, b corev1.Pod) int {
		return a.CreationTimestamp.Compare(b.CreationTimestamp.Time)
	})
	return pods, nil
}

// buildLog shows that of the Package which the cluster wants. Fission writes it only when the build has ended.
func (c Cluster) buildLog(ctx context.Context, r *api.FissionRollout, waits bool, show func(pod, line string)) error {
	id := r.Spec.Function.Refers(fission.Package)
	if live, err := c.Client.Get(ctx, r.ID()); err == nil {
		if deployed, err := api.Decode(live.Object); err == nil {
			id = deployed.Spec.Function.Refers(fission.Package)
		}
	}
	if id.Name == "" {
		return fmt.Errorf("%s runs a container image, so it has no build", r.Name)
	}
	return kubeapi.Poll(ctx, math.MaxInt64, func() (bool, error) {
		pkg, err := c.Client.Get(ctx, id)
		switch {
		case apierrors.IsNotFound(err):
			return false, fmt.Errorf("%s is not deployed, so it has no build log", id)
		case err != nil:
			return false, err
		case pkg.BuildStatus() == "none":
			return false, fmt.Errorf("%s is ready to run, so it has no build", id)
		case !pkg.IsBuilt() && pkg.BuildStatus() != "failed" && waits:
			return false, nil
		case !pkg.IsBuilt() && pkg.BuildStatus() != "failed":
			return false, fmt.Errorf("%s is still being built; pass -f to wait for its log", id)
		}
		for line := range strings.Lines(pkg.BuildLog()) {
			show("", strings.TrimRight(line, "\r\n"))
		}
		return true, nil
	})
}

package cluster

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/fission-krm/fission-krm/internal/checks"
	"github.com/fission-krm/fission-krm/internal/fission"
)

// JobOptions are the arguments of the Jobs that `rollout.check` renders. They work in the client's Namespace.
type JobOptions struct {
	CheckOptions
	// Owner names the project, and Keep its Functions with what they refer to, each as Kind/name.
	Owner string
	Keep  []string
	// OnlyPods leaves all else for the deployer to prune.
	OnlyPods bool
}

// moveTimeout is how long a sweep waits for triggers that are applied along with it.
const moveTimeout = 2 * time.Minute

// RunCheckJob checks those of a release's Functions that have changed. Each target is JSON, as it was rendered.
func (c *Client) RunCheckJob(ctx context.Context, opts JobOptions, encodedTargets []string) error {
	targets := make([]checks.Target, len(encodedTargets))
	for i, encoded := range encodedTargets {
		if err := json.Unmarshal([]byte(encoded), &targets[i]); err != nil {
			return fmt.Errorf("argument %q: %w; use the same release of fission-krm to render and in rollout.image",
				encoded, err)
		}
	}
	k, err := c.newChecker(ctx, opts.CheckOptions, []string{c.Namespace})
	if err != nil {
		return err
	}
	trials, err := k.plan(ctx, c.Namespace, opts.Owner, targets)
	if err != nil {
		return err
	}
	// After a revert no new sweep comes for the Functions of a failed release. If none is running, nothing is draining.
	if jobs, err := c.readJobs(ctx, opts.Owner); err != nil {
		return err
	} else if !jobs.isSweeping && !opts.OnlyPods {
		opts.Keep = slices.Concat(opts.Keep, jobs.kept[checks.JobSweep]) // one may serve with no trigger, as a tool
		if _, err := (&sweep{Client: c, JobOptions: opts}).once(ctx); err != nil {
			return err
		}
	}
	return k.run(ctx, trials)
}

// RunSweepJob removes a project's old Functions once their requests have ended, with what only they used.
func (c *Client) RunSweepJob(ctx context.Context, opts JobOptions) error {
	s := &sweep{Client: c, JobOptions: opts, started: time.Now(), unusedSince: map[types.UID]time.Time{}}
	if err := c.removeStalePods(ctx, c.Namespace, nil, nil); err != nil {
		return err
	}
	failures := 0
	return wait.PollUntilContextCancel(ctx, 2*time.Second, true, func(ctx context.Context) (bool, error) {
		done, err := s.once(ctx)
		if err != nil && failures < 30 { // the API server may restart, and a failed Job is not run again
			failures++
			return false, nil
		}
		return done, err
	})
}

type sweep struct {
	*Client
	JobOptions
	started time.Time
	// unusedSince is nil if nothing has to drain.
	unusedSince map[types.UID]time.Time
}

// job is the part of a Job that says what it keeps, and whether it has ended.
type job struct {
	Metadata metav1.ObjectMeta `json:"metadata"`
	Spec     struct {
		Template struct {
			Spec struct {
				Containers []struct {
					Args []string `json:"args"`
				} `json:"containers"`
			} `json:"spec"`
		} `json:"template"`
	} `json:"spec"`
	Status struct {
		Succeeded int `json:"succeeded"`
		Failed    int `json:"failed"`
	} `json:"status"`
}

// projectJobs is what a project's Jobs say.
type projectJobs struct {
	// kept holds their inventories, by purpose. That of a check is the newest release, and that of a sweep is the
	// release that serves.
	kept       map[string][]string
	isSweeping bool
}

func (c *Client) readJobs(ctx context.Context, owner string) (projectJobs, error) {
	found := projectJobs{kept: map[string][]string{}}
	jobs, err := listAs[job](ctx, c, "batch/v1", "Job", c.Namespace, checks.LabelJob)
	for _, j := range jobs {
		if j.Metadata.Annotations[checks.AnnotationOwner] != owner || j.Metadata.DeletionTimestamp != nil {
			continue
		}
		purpose := j.Metadata.Labels[checks.LabelJob]
		found.isSweeping = found.isSweeping || purpose == checks.JobSweep && j.Status.Succeeded+j.Status.Failed == 0
		for _, container := range j.Spec.Template.Spec.Containers {
			for _, arg := range container.Args {
				if name, ok := strings.CutPrefix(arg, "--"+checks.FlagKeep+"="); ok {
					found.kept[purpose] = append(found.kept[purpose], name)
				}
			}
		}
	}
	return found, err
}

// once removes what is due, and reports whether nothing is left to wait for.
func (s *sweep) once(ctx context.Context) (done bool, err error) {
	// The order matters: a Job is applied with its Functions, and triggers after both.
	var all []*live
	for _, kind := range checks.SweptKinds() {
		found, err := s.read(ctx, []string{s.Namespace}, kind)
		if all = append(all, found...); ignoreForbidden(err) != nil || kind == fission.Function && err != nil {
			return false, err
		}
	}
	jobs, err := s.readJobs(ctx, s.Owner)
	if err != nil {
		return false, err
	}
	referrers, err := s.read(ctx, []string{s.Namespace}, referrerKinds()...)
	if err != nil {
		return false, err
	}
	kept := sets.New(jobs.kept[checks.JobCheck]...).Insert(s.Keep...)
	due, done := s.plan(append(all, referrers...), kept, time.Now())
	for i := 0; i < len(due) && !s.OnlyPods; i++ {
		if unchanged, err := s.remove(ctx, due[i]); !unchanged {
			return false, err
		}
		if s.Report != nil {
			s.Report(Event{ID: due[i].id(), Action: Deleted})
		}
	}
	if len(due) == 0 && !done {
		return false, nil
	}
	return done, s.removeStalePods(ctx, s.Namespace, nil, due)
}

// plan returns what to remove now, in order, and whether that is all.
func (s *sweep) plan(all []*live, keep sets.Set[string], now time.Time) (due []*live, done bool) {
	all = slices.DeleteFunc(all, (*live).isTerminating)
	old := map[fission.ID]*live{}
	for _, l := range all {
		isOurs := l.Annotation(checks.AnnotationSweptBy) == s.Owner
		if s.OnlyPods { // also those from before the check was turned on
			isOurs = l.Kind() == fission.Function && (isOurs || l.IsHashed() && checks.Owner(l.Object) == s.Owner)
		}
		if isOurs && !keep.Has(string(l.Kind())+"/"+l.Name()) {
			old[l.id()] = l
		}
	}
	done = true
	for id := range rescueReferenced(all, old) {
		done = done && (id.Kind != fission.Function || s.OnlyPods || now.Sub(s.started) > moveTimeout)
	}
	if s.unusedSince != nil {
		since := map[types.UID]time.Time{} // without what has come into use again
		for id, l := range old {
			since[l.uid] = cmp.Or(s.unusedSince[l.uid], now)
			patience := 4 * time.Second // for the Job that it may have been applied with
			if l.Kind() == fission.Function {
				patience = max(patience, checks.DrainTime(l.Object))
			}
			if now.Sub(since[l.uid]) < patience {
				delete(old, id)
				done = false
			}
		}
		s.unusedSince = since
		rescueReferenced(all, old)
	}
	return inDeletionOrder(old), done
}

package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/fission-krm/fission-krm/internal/checks"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/node"
	"github.com/fission-krm/fission-krm/internal/parallel"
)

// CheckOptions adjust Check. The zero value is ready.
type CheckOptions struct {
	Router Router
	// Timeout is how long one Function may take to load. The default is DefaultLoadTimeout.
	Timeout time.Duration
	// Report, if set, is told of each Function that passes.
	Report func(Event)
}

const (
	// DefaultLoadTimeout includes pulling an image.
	DefaultLoadTimeout = 5 * time.Minute
	// staysWarm is well within the two minutes after which poolmgr ends an idle pod.
	staysWarm = 45 * time.Second
)

// Check loads, warms and checks the deployed Functions of a project. It changes none of its objects.
func (c *Client) Check(ctx context.Context, objects []fission.Object, opts CheckOptions) error {
	namespaces := fissionNamespaces(objects)
	k, err := c.newChecker(ctx, opts, namespaces)
	if err != nil {
		return err
	}
	k.evenIfServing = true
	return k.checkProject(ctx, objects, func(fission.Object) bool { return false })
}

// checker checks the Functions of one release.
type checker struct {
	*Client
	CheckOptions
	router        *router
	installations installations
	evenIfServing bool
	// isSilent means that Fission has let a wait for one of its marks run out, as it does before 1.24.
	isSilent atomic.Bool
	telling  sync.Mutex
}

func (c *Client) newChecker(ctx context.Context, opts CheckOptions, namespaces []string) (_ *checker, err error) {
	k := &checker{Client: c, CheckOptions: opts}
	k.Timeout = cmp.Or(k.Timeout, DefaultLoadTimeout)
	if k.installations, err = c.findInstallations(ctx); err != nil {
		return nil, err
	}
	for _, namespace := range namespaces {
		_, err := listAs[pod](ctx, c, "v1", "Pod", k.installations.functionNamespace(namespace), checks.LabelTemporary)
		if err != nil {
			return nil, fmt.Errorf("%w; the check needs to see pods", err)
		}
	}
	k.router, err = c.connectRouter(ctx, opts.Router, k.installations.serving(cmp.Or(namespaces...)).namespace)
	return k, err
}

func (k *checker) checkProject(
	ctx context.Context, objects []fission.Object, isChangedLater func(fission.Object) bool,
) error {
	var trials []*trial
	for _, namespace := range fissionNamespaces(objects) {
		functions := slices.DeleteFunc(slices.Clone(objects), func(o fission.Object) bool {
			return o.Kind() != fission.Function || o.Namespace() != namespace
		})
		if len(functions) == 0 {
			continue
		}
		targets, err := checks.Targets(objects, functions, isChangedLater)
		if err != nil {
			return err
		}
		more, err := k.plan(ctx, namespace, checks.OwnerOf(functions), targets)
		if trials = append(trials, more...); err != nil {
			return err
		}
	}
	return k.run(ctx, trials)
}

// plan removes what a killed check has left, and returns a trial for each target that has changed.
func (k *checker) plan(
	ctx context.Context, namespace, owner string, targets []checks.Target,
) (trials []*trial, _ error) {
	all, err := k.read(ctx, []string{namespace}, append(referrerKinds(), fission.Function)...)
	if err != nil {
		return nil, err
	}
	used, functions := inUse(all), map[string]*live{}
	for _, l := range all {
		if checks.IsTemporary(l.Object) && l.Annotation(checks.AnnotationOwner) == owner {
			if err := k.delete(ctx, fission.APIVersion, l.id(), nil); err != nil {
				return nil, err
			}
		} else if l.Kind() == fission.Function {
			functions[l.Name()] = l
		}
	}
	predecessors := map[string]types.UID{}
	for _, fn := range functions {
		if used[fn.id()] {
			predecessors[fn.StableName()] = fn.uid
		}
	}
	for _, target := range targets {
		t := &trial{
			checker: k, id: fission.ID{Kind: fission.Function, Namespace: namespace, Name: target.Name}, owner: owner, hasGETRoute: target.HasGETRoute,
		}
		deployed := functions[target.Name]
		switch {
		case target.Next != nil:
			docs, err := node.Parse(target.Next)
			if err != nil || len(docs) != 1 {
				return nil, fmt.Errorf("%s: its manifest is damaged", t.id)
			}
			t.manifest, t.needsTwin = fission.Object{Node: docs[0]}, true
			if deployed != nil && whatLoads(deployed.Object) == whatLoads(t.manifest) {
				continue
			}
		case deployed == nil || deployed.isTerminating():
			return nil, fmt.Errorf("%s is not in the cluster; deploy the project first", t.id)
		case !k.evenIfServing && (used[t.id] || deployed.hasLoaded() && isUntriggered(deployed, predecessors, target)):
			continue
		default:
			t.manifest, t.predecessor = deployed.Object, predecessors[deployed.StableName()]
		}
		trials = append(trials, t)
	}
	return trials, nil
}

// isUntriggered reports whether loading is all that there is to check: no traffic is about to move to the Function.
func isUntriggered(fn *live, predecessors map[string]types.UID, target checks.Target) bool {
	return predecessors[fn.StableName()] == "" && !target.HasGETRoute && fn.Annotation(checks.AnnotationCheck) == ""
}

// whatLoads returns the fields of a Function that decide whether it passes.
func whatLoads(fn fission.Object) string {
	parts := node.Strings(string(fn.Executor()), node.Text(fn.Spec(), "package", "functionName"),
		fn.Annotation(checks.AnnotationCheck))
	for _, link := range fn.Links() {
		parts.Content = append(parts.Content, node.Strings(link.Field, link.Name()))
	}
	for _, container := range node.Items(fn.Spec(), "podspec", "containers") {
		for _, field := range []string{"image", "command", "args", "env"} {
			parts.Content = append(parts.Content, node.Get(container, field))
		}
	}
	return node.Canonical(parts)
}

// run starts no more trials once one has failed.
func (k *checker) run(ctx context.Context, trials []*trial) error {
	var hasFailed atomic.Bool
	err := parallel.Limit(checks.AtOnce, len(trials), func(i int) error {
		if hasFailed.Load() {
			return nil
		}
		t := trials[i]
		if err := t.run(ctx); err != nil {
			hasFailed.Store(true)
			return cmp.Or(ctx.Err(), fmt.Errorf("%s failed its check: %w", t.id, err))
		}
		k.telling.Lock()
		defer k.telling.Unlock()
		if k.Report != nil {
			k.Report(Event{ID: t.id, Action: Checked, Reason: t.caveat()})
		}
		return nil
	})
	if err != nil {
		return err
	}
	return parallel.Limit(checks.AtOnce, len(trials), func(i int) error {
		if t := trials[i]; !t.warmed.IsZero() && time.Since(t.warmed) > staysWarm {
			t.own = nil // it has passed, and may have side effects
			return t.warm(ctx)
		}
		return nil
	})
}

// awaitMark waits for something that only newer releases of Fission write, and not for long.
func (k *checker) awaitMark(ctx context.Context, id fission.ID, isMarked func(*live) bool) (l *live, err error) {
	patience := 3 * routerTimeout
	if k.isSilent.Load() {
		patience = 2 * time.Second
	}
	err = poll(ctx, patience, func() (bool, error) {
		l, err = k.get(ctx, id)
		return err == nil && isMarked(l), err
	})
	if errors.Is(err, errTimeout) {
		k.isSilent.Store(true)
		return l, nil
	}
	return l, err
}

package probe

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"strconv"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/fission-krm/fission-krm/internal/cluster/kubeapi"
	"github.com/fission-krm/fission-krm/internal/engine/api"
	"github.com/fission-krm/fission-krm/internal/engine/rollout"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/fission/kube"
	"github.com/fission-krm/fission-krm/internal/fission/runtimes"
	"github.com/fission-krm/fission-krm/internal/support/node"
	"github.com/fission-krm/fission-krm/internal/support/parallel"
)

const (
	// DefaultTimeout is how long a Function may take to load, with pulling its image.
	DefaultTimeout = 5 * time.Minute
	// DefaultSettleTime is how long code must stay up after loading. A kubelet takes a second to see that it has not.
	DefaultSettleTime = 1500 * time.Millisecond
	// markPatience is how long to wait for something that only newer releases of Fission write.
	markPatience = 30 * time.Second
	// warmInterval is well within the two minutes after which poolmgr ends an idle pod.
	warmInterval = 30 * time.Second
)

// Prober checks Functions.
type Prober struct {
	Client *kubeapi.Client
	// Router is nil if no request is to be sent. A Function then passes once it has the pods that it starts by itself.
	Router *Router
	Token  string
	// PodNamespace is where Fission runs the Function's pods.
	PodNamespace        string
	Timeout, SettleTime time.Duration
	// IsServing means that the Function has the traffic, so that its pods may be old, and may have restarted.
	IsServing bool
	// Report is told what the check waits for.
	Report func(phase api.Phase, message string)
}

// Error is a check that has failed.
type Error struct {
	// Cause is one line.
	Cause string
	// Log is the end of the log of the pod that shows it, if any.
	Log string
	// IsTransient means that the cause is outside the release.
	IsTransient bool
}

func (e *Error) Error() string { return e.Cause }

// check is the check of one Function.
type check struct {
	Prober
	rollout.Probe
	method
	runtime runtimes.Runtime
	// env is nil if the Function has none, or it cannot be read.
	env *kube.Object
	// hasSeen holds the pods whose failure has been dealt with, or was there before.
	hasSeen map[types.UID]bool
	// dropped holds those that Fission has ended with no word of why.
	dropped map[types.UID]bool
	// shortfall says why it goes on with fewer pods than it should have, if it does.
	shortfall string
	// image is the kube.RunningImage of the last pods that it has waited for.
	image string
}

func (p Prober) newCheck(ctx context.Context, request rollout.Probe) (_ *check, err error) {
	c := &check{Prober: p, Probe: request, hasSeen: map[types.UID]bool{}, dropped: map[types.UID]bool{}}
	c.Timeout, c.SettleTime = cmp.Or(c.Timeout, DefaultTimeout), cmp.Or(c.SettleTime, DefaultSettleTime)
	if c.Function, err = c.Client.Get(ctx, request.Function.ID()); err != nil {
		return nil, err
	}
	if c.IsReturn { // it has stayed up before
		c.SettleTime = 0
	}
	if id := c.Function.Refers(fission.Environment); id.Name != "" {
		c.env, err = c.Client.Get(ctx, id)
		if apierrors.IsNotFound(err) {
			return nil, &Error{Cause: id.String() + " does not exist", IsTransient: true}
		}
		if err == nil {
			c.runtime = runtimes.Of(c.env.Runtime())
		}
	}
	if c.method, err = chooseMethod(c.Function.Object, c.runtime, c.Triggers); err != nil {
		return nil, &Error{Cause: err.Error()}
	}
	if c.OnlyWarms {
		c.own, c.anyAnswerPasses = nil, true
	}
	if c.Router == nil || api.SkipsCheck(c.Function.Object) {
		c.Router, c.method = nil, method{}
	}
	return c, nil
}

// Check loads, checks and warms a Function. A verdict is an *Error.
func (p Prober) Check(ctx context.Context, request rollout.Probe) (rollout.Finding, error) {
	c, err := p.newCheck(ctx, request)
	if err != nil {
		return rollout.Finding{}, err
	}
	caveat, err := c.run(ctx)
	return rollout.Finding{Caveat: caveat, Image: c.image}, err
}

// run returns what the check could not show, if anything.
//
// The order matters. poolmgr counts a pod's requests under the Function's resourceVersion, and the router gives a
// count back under the version that it saw when it made the route. So each of Fission's own writes to the Function
// must come before a route is made, or pods leak until it stalls: wait for the finalizer, route, call once, wait
// for Ready, route anew, and only then warm it.
func (c *check) run(ctx context.Context) (caveat string, _ error) {
	minScale, _ := c.Function.Scale()
	isPooled := c.Function.Executor() == fission.Poolmgr
	switch {
	case c.loader() == nil && c.OnlyWarms && isPooled, c.Router == nil && !isPooled && minScale == 0:
		return "", nil
	case c.Router == nil && isPooled:
		return "", c.preparePool(ctx)
	case c.loader() == nil && isPooled:
		return c.caveat(c.Function.Object, c.runtime), c.checkTwin(ctx)
	}
	if err := c.awaitRouter(ctx); err != nil {
		return "", err
	}
	if err := c.load(ctx); err != nil {
		return "", err
	}
	if c.Router == nil {
		return c.shortfall, nil
	}
	settled := time.Now().Add(c.SettleTime)
	if c.loader() == nil {
		return cmp.Or(c.shortfall, c.caveat(c.Function.Object, c.runtime)), c.settle(ctx, settled, nil)
	}
	c.Report(api.Checking, "it has loaded, and is being checked")
	return c.shortfall, c.Router.WithRoute(ctx, c.Function, c.Token, func(call Caller) error {
		for _, own := range c.own {
			if err := c.runOwnCheck(ctx, call, own); err != nil {
				return err
			}
		}
		if err := c.warm(ctx, call); err != nil {
			return err
		}
		return c.settle(ctx, settled, call)
	})
}

// awaitRouter says at once if that cannot be called, and fails unless that ends soon, as when it restarts.
func (c *check) awaitRouter(ctx context.Context) (obstacle error) {
	if c.loader() == nil {
		return nil
	}
	_ = kubeapi.Poll(ctx, routerPatience, func() (bool, error) {
		if obstacle = c.Router.Reach(ctx, c.Token); obstacle != nil {
			c.Report(api.Loading, obstacle.Error())
		}
		return obstacle == nil, nil
	})
	return obstacle
}

// KeepWarm sends harmless requests until the context ends, so that poolmgr keeps the Function's pods.
func (p Prober) KeepWarm(ctx context.Context, request rollout.Probe) {
	for kubeapi.Sleep(ctx, warmInterval) == nil {
		c, err := p.newCheck(ctx, request)
		if err == nil && c.harmless != nil {
			// Without this, the worst is a cold start.
			_ = c.Router.WithRoute(ctx, c.Function, c.Token, func(call Caller) error { return c.warm(ctx, call) })
		}
	}
}

// checkTwin loads the code of a poolmgr Function that no request may be sent to. newdeploy loads code unasked.
func (c *check) checkTwin(ctx context.Context) (err error) {
	twin := temporary(ctx, c.Function, fission.Function, node.Bare(c.Function.Spec()))
	// A tool's name must be unique, Fission refuses the next two under newdeploy, and poolmgr ignores the last.
	for _, field := range []string{"tool", "provisionedConcurrency", "versioning", "resources"} {
		node.Delete(twin.Spec(), field)
	}
	node.SetText(twin.Spec(), string(fission.Newdeploy), fission.StrategyPath("ExecutorType")...)
	for _, field := range []string{"MinScale", "MaxScale"} {
		node.Set(twin.Spec(), node.Int(1), fission.StrategyPath(field)...)
	}
	if err := c.preparePool(ctx); err != nil {
		return err
	}
	defer discard(ctx, c.Client, twin.ID())
	if c.Function, err = c.Client.Create(ctx, twin); err != nil {
		return err
	}
	c.Pods = 1
	if err := c.load(ctx); err != nil {
		return err
	}
	return c.settle(ctx, time.Now().Add(c.SettleTime), nil)
}

func (c *check) runOwnCheck(ctx context.Context, call Caller, own api.Request) error {
	limited, cancel := context.WithTimeout(ctx, own.Patience())
	defer cancel()
	var last Answer
	err := wait.PollUntilContextCancel(limited, time.Second, true, func(context.Context) (bool, error) {
		// One request may outlast that, since it can have to wait for a pod.
		ctx, cancel := context.WithTimeout(ctx, max(api.DrainTime(c.Function.Object), routerPatience))
		defer cancel()
		last = call(ctx, own)
		return last.passes(own), nil
	})
	if err == nil {
		return nil
	}
	wanted := "a status from 200 to 299"
	if own.Status != 0 {
		wanted = "the status " + strconv.Itoa(own.Status)
	}
	if own.Contains != "" {
		wanted += fmt.Sprintf(" and the text %q", own.Contains)
	}
	return c.wrongAnswer(ctx, last, fmt.Sprintf("%s %s must give %s, and after %s it still gives",
		cmp.Or(own.Method, http.MethodGet), cmp.Or(own.Path, "/"), wanted, own.Patience()))
}

// warm gives a poolmgr Function as many pods as it should have. Only requests that overlap make poolmgr take more, so
// this may fall short.
func (c *check) warm(ctx context.Context, call Caller) error {
	if c.harmless == nil {
		return nil
	}
	wanted := 1
	if c.Function.Executor() == fission.Poolmgr && !c.isShared() {
		wanted = min(c.Pods, cmp.Or(node.Number(c.Function.Spec(), "concurrency"), c.Pods))
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	const rounds = 10
	for range rounds {
		_ = parallel.Limit(wanted, wanted, func(int) error {
			call(ctx, *c.harmless) // settle looks at the outcome
			return nil
		})
		pods, err := c.pods(ctx)
		if err != nil || wanted == 1 || kube.CountServing(pods) >= wanted {
			break
		}
	}
	return nil
}

// settle fails unless the Function still answers, from pods that have not restarted, once some time has passed.
func (c *check) settle(ctx context.Context, until time.Time, call Caller) error {
	if c.OnlyWarms {
		return nil
	}
	if err := kubeapi.Sleep(ctx, time.Until(until)); err != nil {
		return err
	}
	if err := c.checkNoneHasExited(ctx); err != nil || c.harmless == nil {
		return err
	}
	limited, cancel := context.WithTimeout(ctx, max(api.DrainTime(c.Function.Object), routerPatience))
	defer cancel()
	got := call(limited, *c.harmless)
	if err := c.checkNoneHasExited(ctx); err != nil || c.showsLoaded(got) {
		return err
	}
	return c.wrongAnswer(ctx, got, "it has loaded, and then answers")
}

func (c *check) checkNoneHasExited(ctx context.Context) error {
	pods, err := c.pods(ctx)
	for _, p := range pods {
		if kube.Exits(p) > 0 && !kube.IsEnding(p) && !c.IsServing {
			return c.exited(ctx, p)
		}
	}
	return err
}

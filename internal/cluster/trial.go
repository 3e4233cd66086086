package cluster

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/fission-krm/fission-krm/internal/checks"
	"github.com/fission-krm/fission-krm/internal/config"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/node"
	"github.com/fission-krm/fission-krm/internal/parallel"
)

// trial is the check of one Function.
//
// The order matters. poolmgr counts a pod's requests under the Function's resourceVersion, and the router gives a
// count back under the version that it saw when it made the route. So each of Fission's own writes to the Function
// must come before a route is made, or pods leak until it stalls: wait for the finalizer, route, call once, wait
// for Ready, route anew, and only then warm it.
type trial struct {
	*checker
	id          fission.ID
	owner       string
	manifest    fission.Object
	hasGETRoute bool
	// needsTwin means that the manifest is tried under a throwaway name.
	needsTwin bool
	// predecessor is the Function that has the traffic now, if any.
	predecessor types.UID

	// subject is the Function that is called: the one of that id, or its twin.
	subject *live
	own     *checks.Request
	// probe makes Fission load the code. If isRuntimeProbe, the runtime answers it, and not the handler.
	probe          *checks.Request
	isRuntimeProbe bool
	// earlierPods are the names of the subject's pods from before the first request.
	earlierPods []string
	warmed      time.Time
}

func (t *trial) run(ctx context.Context) (err error) {
	if t.own, err = checks.Own(t.manifest); err != nil {
		return err
	}
	if err := t.router.refuseHeaders(t.own); err != nil {
		return err
	}
	t.chooseProbe(ctx)
	id := t.id
	if minScale, _ := t.manifest.Scale(); t.needsTwin ||
		t.probe == nil && (minScale == 0 || t.manifest.Executor() == fission.Poolmgr) {
		if id, err = t.createTwin(ctx); err != nil {
			return err
		}
		defer t.discard(ctx, id)
	}
	hasFinalizer := func(fn *live) bool {
		return len(node.Items(fn.Node, "metadata", "finalizers")) > 0 || fn.hasLoaded()
	}
	if t.subject, err = t.awaitMark(ctx, id, hasFinalizer); err != nil {
		return err
	}
	if err := t.load(ctx); err != nil || t.probe == nil || t.subject.id() != t.id && t.own == nil {
		return err
	}
	return t.warm(ctx)
}

func (t *trial) chooseProbe(ctx context.Context) {
	// Without an Environment that we can read, the runtime is not known.
	if env, err := t.get(ctx, fission.ID{Kind: fission.Environment, Namespace: t.id.Namespace, Name: environmentOf(t.manifest).Name}); err == nil {
		t.probe = checks.RuntimeProbe(imageOf(env.Object))
	}
	if t.isRuntimeProbe = t.probe != nil; t.probe == nil {
		t.probe = t.own
	}
	if t.probe == nil && t.hasGETRoute {
		t.probe = &checks.Request{}
	}
}

// createTwin makes a copy of the Function. With nothing to call, it runs under newdeploy, which loads code unasked.
func (t *trial) createTwin(ctx context.Context) (fission.ID, error) {
	twin := t.temporary(fission.Function, node.Bare(t.manifest.Spec()))
	twin.Move(t.id.Namespace)
	for _, link := range twin.Links() {
		if link.Self && link.Name() == t.id.Name {
			link.Rename(twin.Name())
		}
	}
	node.Delete(twin.Spec(), "tool")                   // its name must be unique
	node.Delete(twin.Spec(), "provisionedConcurrency") // which Fission refuses under newdeploy
	node.Delete(twin.Spec(), "versioning")
	if t.probe == nil && twin.Executor() == fission.Poolmgr {
		node.SetText(twin.Spec(), string(fission.Newdeploy), fission.StrategyPath("ExecutorType")...)
		node.Delete(twin.Spec(), "resources")
	}
	for _, field := range []string{"MinScale", "MaxScale"} {
		node.Set(twin.Spec(), node.Int(1), fission.StrategyPath(field)...)
	}
	return twin.ID(), t.create(ctx, twin)
}

func (t *trial) temporary(kind fission.Kind, spec *node.Node) fission.Object {
	name := fission.HashedName("check-"+t.id.Name, strings.ToLower(rand.Text())[:fission.HashLength])
	o := fission.Object{Node: node.Map(
		node.S("apiVersion", fission.APIVersion), node.S("kind", string(kind)),
		node.F("metadata", node.Map(node.S("name", name), node.S("namespace", t.id.Namespace))), node.F("spec", spec),
	)}
	o.SetLabel(checks.LabelTemporary, "true")
	o.SetAnnotation(checks.AnnotationOwner, t.owner)
	return o
}

func (t *trial) create(ctx context.Context, o fission.Object) error {
	resource, _, err := t.resource(ctx, fission.APIVersion, string(o.Kind()), o.Namespace())
	if err != nil {
		return err
	}
	u := &unstructured.Unstructured{}
	body, err := yaml.NewRNode(o.Node).MarshalJSON()
	if err := cmp.Or(err, u.UnmarshalJSON(body)); err != nil {
		return err
	}
	if _, err := resource.Create(ctx, u, metav1.CreateOptions{FieldManager: fieldManager}); err != nil {
		return fmt.Errorf("creating the temporary %s: %w", o.ID(), err)
	}
	return nil
}

// discard deletes a temporary object, even after Ctrl-C. What it misses, the next check or gc removes.
func (t *trial) discard(ctx context.Context, id fission.ID) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), routerTimeout)
	defer cancel()
	if t.delete(ctx, fission.APIVersion, id, nil) == nil && id.Kind == fission.Function && t.subject != nil {
		_ = t.removeStalePods(ctx, id.Namespace, t.installations, []*live{t.subject})
	}
}

// caller sends a request to the subject.
type caller func(context.Context, checks.Request) answer

// withRoute gives the subject a route that nobody can guess, for as long as work takes.
func (t *trial) withRoute(ctx context.Context, work func(caller) error) error {
	prefix := newPrefix()
	// The one without a host also serves where a proxy replaces that header.
	for _, host := range slices.Compact([]string{"", t.router.host}) {
		trigger := t.temporary(fission.HTTPTrigger, node.Map(
			node.S("relativeurl", ""), node.S("prefix", prefix+"/"), node.Optional("host", host),
			node.F("methods", node.Strings(config.Method("").Values()...)),
			node.F("functionref", node.Map(node.S("type", "name"), node.S("name", t.subject.Name()))),
		))
		defer t.discard(ctx, trigger.ID())
		if err := t.create(ctx, trigger); err != nil {
			return err
		}
		isAdmitted := func(l *live) bool { return l.condition(conditionAdmitted).Status == metav1.ConditionTrue }
		if _, err := t.awaitMark(ctx, trigger.ID(), isAdmitted); err != nil {
			return err
		}
	}
	return work(func(ctx context.Context, request checks.Request) (got answer) {
		_ = poll(ctx, routerTimeout, func() (bool, error) { // another replica of the router may not have it yet
			got = t.router.call(ctx, prefix, request)
			return !got.isUnrouted() || request.Accepts(got.status, got.body), nil
		})
		return got
	})
}

// pods returns the subject's pods.
func (t *trial) pods(ctx context.Context, function types.UID) ([]pod, error) {
	return listAs[pod](ctx, t.Client, "v1", "Pod", t.installations.functionNamespace(t.id.Namespace),
		labelFunctionUID+"="+string(function))
}

// warm runs the Function's own check, and gives a poolmgr Function as many pods as its predecessor has.
func (t *trial) warm(ctx context.Context) error {
	return t.withRoute(ctx, func(call caller) error {
		if err := t.runOwnCheck(ctx, call); err != nil || t.subject.id() != t.id {
			return err
		}
		if !t.isRuntimeProbe && !t.hasGETRoute { // nothing is known to be harmless
			return nil
		}
		harmless := checks.Request{}
		if t.isRuntimeProbe {
			harmless = *t.probe
		}
		ctx, cancel := context.WithTimeout(ctx, t.Timeout)
		defer cancel()
		wanted := 1
		if t.subject.Executor() == fission.Poolmgr {
			wanted, t.warmed = max(1, t.countPods(ctx, t.predecessor)), time.Now()
		}
		// Only requests that overlap make poolmgr take more pods, so this may fall short.
		for round := 0; round < 3 || round < 8 && t.countPods(ctx, t.subject.uid) < wanted; round++ {
			_ = parallel.Limit(wanted, wanted, func(int) error {
				call(ctx, harmless)
				return nil
			})
		}
		return nil
	})
}

func (t *trial) countPods(ctx context.Context, function types.UID) int {
	if function == "" {
		return 0
	}
	pods, _ := t.pods(ctx, function) // warming is worth no failure
	return len(slices.DeleteFunc(pods, func(p pod) bool { return !p.isReady() }))
}

func (t *trial) runOwnCheck(ctx context.Context, call caller) error {
	if t.own == nil {
		return nil
	}
	limited, cancel := context.WithTimeout(ctx, t.own.Patience())
	defer cancel()
	var last answer
	err := wait.PollUntilContextCancel(limited, time.Second, true, func(ctx context.Context) (bool, error) {
		if got := call(ctx, *t.own); ctx.Err() == nil || last.status == 0 {
			last = got
		}
		return t.own.Accepts(last.status, last.body), nil
	})
	if err == nil {
		return nil
	}
	wanted := "a status from 200 to 299"
	if t.own.Status != 0 {
		wanted = "the status " + strconv.Itoa(t.own.Status)
	}
	if t.own.Contains != "" {
		wanted += fmt.Sprintf(" and the text %q", t.own.Contains)
	}
	pods, _ := t.pods(ctx, t.subject.uid)
	return t.failure(ctx, pods, "%s %s must give %s, and after %s it still gives %s",
		cmp.Or(t.own.Method, http.MethodGet), cmp.Or(t.own.Path, "/"), wanted, t.own.Patience(), last)
}

// failure ends a message with the log of the first pod.
func (t *trial) failure(ctx context.Context, pods []pod, format string, args ...any) error {
	message := fmt.Sprintf(format, args...)
	if len(pods) > 0 {
		message += t.logTail(ctx, pods[0])
	}
	return errors.New(message)
}

// caveat says what a trial that has passed has not shown, if anything.
func (t *trial) caveat() string {
	switch executor := t.manifest.Executor(); {
	case t.probe != nil:
	case executor == fission.Container:
		return "its container starts; give it a `check` to see that it answers"
	case executor == fission.Poolmgr && !t.needsTwin:
		return "it loads, but will start cold; give it a `check` to warm it"
	}
	return ""
}

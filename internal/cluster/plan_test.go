package cluster

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/fission-krm/fission-krm/internal/fission"
)

// These tests need no server. What takes one is in e2e/stack.

func lives(t *testing.T, manifests ...string) (all []*live) {
	t.Helper()
	for i, manifest := range manifests {
		u := &unstructured.Unstructured{}
		require.NoError(t, yaml.Unmarshal([]byte("{apiVersion: fission.io/v1, "+manifest+"}"), &u.Object))
		u.SetNamespace("shop")
		u.SetCreationTimestamp(metav1.NewTime(epoch.Add(time.Duration(i) * time.Hour)))
		all = append(all, newLive(u))
	}
	return all
}

var epoch = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

func generatedPackage(hash, status string) string {
	return "kind: Package, spec: {environment: {name: e}}, status: {buildstatus: " + status + "}, metadata: {name: p-" +
		hash +
		", annotations: {fission-krm.dev/generator: shop, fission-krm.dev/name: p, fission-krm.dev/hash: " + hash + "}}"
}

func TestPlanOfACollection(t *testing.T) {
	const environment = "kind: Environment, metadata: {name: e, annotations: {fission-krm.dev/generator: shop}}"
	for name, c := range map[string]struct {
		opts     CollectOptions
		function string
		held     string
		want     []string
	}{
		"a Package goes before its Environment": {want: []string{"p-a", "p-b", "p-c", "e"}},
		"a failed build is no rollback":         {opts: CollectOptions{Keep: 1}, want: []string{"p-a", "p-c"}},
		"what is young stays": {
			opts: CollectOptions{MinAge: 150 * time.Minute}, want: []string{"p-a"},
		},
		"what a Function needs stays": {function: "p-a", want: []string{"p-b", "p-c"}},
		"what a deployer holds stays": {held: "p-b", want: []string{"p-a", "p-c"}},
	} {
		state := &collection{
			candidates: lives(t, environment, generatedPackage("a", "succeeded"), generatedPackage("b", "succeeded"),
				generatedPackage("c", "failed"), "kind: Package, metadata: {name: by-hand}"),
			others: lives(t,
				"kind: Function, metadata: {name: f}, spec: {package: {packageref: {name: '"+c.function+"'}}}"),
			deployers: &deployers{holders: map[fission.ID]string{{Kind: fission.Package, Namespace: "shop", Name: c.held}: "Kustomization k"}},
		}
		toDelete, kept := state.plan(c.opts, nil, epoch.Add(4*time.Hour))
		assert.Equal(t, c.want, names(toDelete), name)
		assert.Len(t, kept, 4-len(c.want), name)
	}
}

func TestRoutesOfATrigger(t *testing.T) {
	for spec, want := range map[string][]route{
		"relativeurl: /a, methods: [GET, PUT]":        {{"GET", "", "/a", false}, {"PUT", "", "/a", false}},
		"relativeurl: /a, prefix: /b/, method: GET":   {{"GET", "", "/b/", true}},
		"prefix: /b, host: h, method: GET":            {{"GET", "h", "/b", false}, {"GET", "h", "/b/", true}},
		"relativeurl: /a, corsConfig: {maxAge: '1s'}": {{"OPTIONS", "", "/a", false}},
	} {
		assert.Equal(t, want, routesOf(lives(t, "kind: HTTPTrigger, spec: {"+spec+"}")[0].Object), spec)
	}
}

func TestOnlyAnotherToolsFieldsAreAConflict(t *testing.T) {
	refusal := apierrors.NewApplyConflict([]metav1.StatusCause{
		{Message: `conflict with "fission-bundle" using fission.io/v1`, Field: ".spec.a"},
		{Message: `conflict with "fission-krm" using fission.io/v1`, Field: ".spec.b"},
		{Message: `conflict with "helm"`, Field: ".spec.c"},
	}, "")
	assert.Equal(t, []string{`conflict with "helm": .spec.c`}, conflictsWithOtherTools(fission.Function, refusal))
	assert.Len(t, conflictsWithOtherTools(fission.Environment, refusal), 2)
}

func TestARolloutEndsWithTheStepThatFailed(t *testing.T) {
	r, failure := &rollout{}, errors.New("failed")
	event := Event{ID: fission.ID{Name: "f"}, Action: Created}
	outcomes, err := r.run(t.Context(), []step{
		{"first", func(context.Context) error { r.report(event); return nil }},
		{"second", func(context.Context) error { r.warnf("slow"); return failure }},
		{"third", nil},
	})
	assert.ErrorIs(t, err, failure)
	assert.Equal(t, []Outcome{{Step: "first", Events: []Event{event}}, {Step: "second", Warnings: []string{"slow"}}},
		outcomes)
}

func TestPollTellsItsTimeoutFromACancellation(t *testing.T) {
	never := func() (bool, error) { return false, nil }
	assert.ErrorIs(t, poll(t.Context(), time.Nanosecond, never), errTimeout)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	assert.ErrorIs(t, poll(ctx, time.Hour, never), context.Canceled)
}

func function(name, annotations string) string {
	return "kind: Function, spec: {functionTimeout: 10, environment: {name: e-" + name + "}}, " +
		"metadata: {name: f-" + name + ", uid: " + name + ", annotations: {" + annotations + "}}"
}

func names(objects []*live) (all []string) {
	for _, l := range objects {
		all = append(all, l.Name())
	}
	return all
}

func TestASweepWaitsForTheMoveAndThenForRequests(t *testing.T) {
	const ours = "fission-krm.dev/swept-by: shop"
	cluster := func(served string) []*live {
		return lives(t, function("old", ours), function("new", ours), function("next", ours), function("theirs", ""),
			"kind: Environment, metadata: {name: e-old, uid: e, annotations: {"+ours+"}}",
			"kind: HTTPTrigger, metadata: {name: t}, spec: {functionref: {name: "+served+"}}")
	}
	s := &sweep{JobOptions: JobOptions{Owner: "shop"}, started: epoch, unusedSince: map[types.UID]time.Time{}}
	for _, moment := range []struct {
		seconds time.Duration
		served  string
		want    []string
	}{{0, "f-old", nil}, {30, "f-new", nil}, {35, "f-old", nil}, {40, "f-new", nil}, {51, "f-new", nil},
		{52, "f-new", []string{"f-old", "e-old"}}} {
		due, done := s.plan(cluster(moment.served), sets.New("Function/f-new", "Function/f-next"),
			epoch.Add(moment.seconds*time.Second))
		assert.Equal(t, moment.want, names(due), moment)
		assert.Equal(t, moment.want != nil, done, moment)
	}
}

func TestACollectionTakesOnlyAFunctionThatWasReplaced(t *testing.T) {
	version := func(hash string) string {
		return function(hash, "fission-krm.dev/generator: shop, fission-krm.dev/name: f, fission-krm.dev/hash: "+hash)
	}
	for served, want := range map[string][]string{"f-a": {"f-b"}, "f-b": {"f-a"}, "another": nil} {
		trigger := lives(t, "kind: TimeTrigger, metadata: {name: t}, spec: {functionref: {name: "+served+"}}")
		trigger[0].written = epoch
		state := &collection{candidates: lives(t, version("a"), version("b")), others: trigger, deployers: &deployers{}}
		toDelete, _ := state.plan(CollectOptions{}, nil, epoch.Add(time.Second))
		assert.Empty(t, toDelete, "requests may be under way")
		toDelete, _ = state.plan(CollectOptions{}, nil, epoch.Add(time.Minute))
		assert.Equal(t, want, names(toDelete), served)
	}
}

func TestTheTokenGoesToARouterThatIsCalledDirectly(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer secret" {
			w.WriteHeader(http.StatusUnauthorized)
		}
	}))
	defer server.Close()
	_, err := new(Client).connectRouter(t.Context(), Router{URL: server.URL}, "")
	assert.ErrorContains(t, err, "FISSION_AUTH_TOKEN")
	_, err = new(Client).connectRouter(t.Context(), Router{URL: server.URL, Token: "secret"}, "")
	assert.NoError(t, err)
}

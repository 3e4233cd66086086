// Package checks holds what rendering and the cluster must agree on for a checked rollout.
package checks

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/fission-krm/fission-krm/internal/config"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/node"
	"github.com/fission-krm/fission-krm/internal/preview"
)

// What we write on objects for a checked rollout.
const (
	// AnnotationCheck holds a Function's own Request as JSON, or "false".
	AnnotationCheck = "fission-krm.dev/check"
	// AnnotationChecked marks a hashed Function that was named for `rollout.check`.
	AnnotationChecked = "fission-krm.dev/checked"
	// AnnotationSweptBy names the Owner whose sweep removes an object, since the deployer must not.
	AnnotationSweptBy = "fission-krm.dev/swept-by"
	// AnnotationOwner is on Jobs, their rights, and temporary objects.
	AnnotationOwner = "fission-krm.dev/owner"
	// LabelJob is JobCheck or JobSweep on a Job and its pod, and JobRights on what they run with.
	LabelJob = "fission-krm.dev/job"
	// LabelTemporary is on the triggers and twins that last only as long as a check.
	LabelTemporary = "fission-krm.dev/temporary"
)

// The values of LabelJob.
const (
	JobCheck  = "check"
	JobSweep  = "sweep"
	JobRights = "rights"
)

// Owner tells the projects of one namespace apart, also where one base is deployed under two prefixes.
func Owner(o fission.Object) string {
	prefix, suffix := o.Affixes()
	return prefix + cmp.Or(preview.Owner(o), "functions") + suffix
}

// IsJobPart reports whether an object is only there to run a check inside the cluster.
func IsJobPart(o fission.Object) bool { return node.Text(o.Node, "metadata", "labels", LabelJob) != "" }

// IsTemporary reports whether a check has made the object.
func IsTemporary(o fission.Object) bool {
	return node.Text(o.Node, "metadata", "labels", LabelTemporary) != ""
}

// Request is a call to a function, and the answer that passes.
type Request struct {
	Method   string            `json:"method,omitempty"`
	Path     string            `json:"path,omitempty"`
	Headers  map[string]string `json:"headers,omitempty"`
	Body     string            `json:"body,omitempty"`
	Status   int               `json:"status,omitempty"`
	Contains string            `json:"contains,omitempty"`
	Timeout  string            `json:"timeout,omitempty"`
}

// Accepts reports whether an answer passes.
func (r Request) Accepts(status int, body string) bool {
	return (status == r.Status || r.Status == 0 && status/100 == 2) && strings.Contains(body, r.Contains)
}

// Patience is how long the request is repeated.
func (r Request) Patience() time.Duration {
	timeout, _ := time.ParseDuration(r.Timeout) // decoding the config has checked it
	return cmp.Or(timeout, 30*time.Second)
}

// Set writes a function's `check` on it.
func Set(fn fission.Object, c config.Check) {
	switch {
	case c.Skip:
		fn.SetAnnotation(AnnotationCheck, "false")
	case c.Location == config.Location{}: // true
		fn.SetAnnotation(AnnotationCheck, "")
	default:
		encoded, _ := json.Marshal(Request{
			string(c.Method), c.Path, c.Headers, c.Body, c.Status, c.Contains, c.Timeout,
		})
		fn.SetAnnotation(AnnotationCheck, string(encoded))
	}
}

// Own returns a Function's own check, or nil.
func Own(fn fission.Object) (own *Request, err error) {
	written := fn.Annotation(AnnotationCheck)
	if written != "" && written != "false" {
		if err := json.Unmarshal([]byte(written), &own); err != nil {
			return nil, fmt.Errorf("the annotation %s is damaged (%w); set `check` in the config", AnnotationCheck, err)
		}
	}
	return own, nil
}

// RuntimeProbe returns a request that a runtime image answers by itself once it has loaded the code, or nil.
func RuntimeProbe(image string) *Request {
	switch fission.RuntimeOf(image) {
	case "python", "python-fastapi", "go", "binary", "ruby", "rust", "dotnet8", "tensorflow-serving":
		return &Request{Path: "/healthz", Status: http.StatusOK}
	case "node", "nodejs": // it has no such route, but refuses to load twice
		headers := map[string]string{"Content-Type": "application/json"}
		return &Request{Method: http.MethodPost, Path: "/v2/specialize", Headers: headers, Body: "{}",
			Status: http.StatusBadRequest}
	}
	return nil
}

// WhyUnreachable says why a runtime image would not hand a request to the function's code, or returns "".
func (r Request) WhyUnreachable(image string) string {
	runtime, probe := fission.RuntimeOf(image), RuntimeProbe(image)
	path, _, _ := strings.Cut(cmp.Or(r.Path, "/"), "?")
	switch {
	case runtime == "" || path == "/":
		return ""
	case slices.Contains([]string{"php", "php7", "perl", "jvm-jersey", "dotnet", "dotnet20"}, runtime):
		return fmt.Sprintf("the %s runtime hands only / to the code, so %s never reaches it; write `path: /`, "+
			"with a query if the code must know that it is a check", runtime, path)
	case probe != nil && path == probe.Path, path == "/specialize" || path == "/v2/specialize":
		return fmt.Sprintf("the %s runtime answers %s by itself, so the check would pass whatever the code does; "+
			"use another path, as in `path: /ping`", runtime, path)
	}
	return ""
}

// DrainTime is how long a request to a Function may take, with a moment for the router to learn of a move.
func DrainTime(fn fission.Object) time.Duration {
	const defaultTimeout, routerDelay = 60, 2
	seconds := max(cmp.Or(node.Number(fn.Spec(), "functionTimeout"), defaultTimeout),
		node.Number(fn.Spec(), "streaming", "maxDurationSeconds"))
	return time.Duration(seconds+routerDelay) * time.Second
}

// Target is a Function to check. A Job gets each as an argument, in JSON.
type Target struct {
	Name string `json:"name"`
	// HasGETRoute means that calling its handler is known to be harmless.
	HasGETRoute bool `json:"get,omitempty"`
	// Next is set for a Function that will be changed in place: it is the manifest to try on a twin.
	Next json.RawMessage `json:"next,omitempty"`
}

// Targets returns those for some of a project's objects, less the Functions that say `check: false`.
func Targets(project, some []fission.Object, isChangedLater func(fission.Object) bool) (targets []Target, _ error) {
	withGET := map[fission.ID]bool{}
	for _, o := range project {
		isGET := func(method *node.Node) bool { return node.Text(method) == http.MethodGet }
		if o.Kind() == fission.HTTPTrigger && (isGET(node.Get(o.Spec(), "method")) ||
			slices.ContainsFunc(node.Items(o.Spec(), "methods"), isGET)) {
			for _, link := range o.Links() {
				withGET[o.Target(link)] = true
			}
		}
	}
	for _, fn := range some {
		if fn.Kind() != fission.Function || fn.Annotation(AnnotationCheck) == "false" {
			continue
		}
		target := Target{Name: fn.Name(), HasGETRoute: withGET[fn.ID()]}
		if isChangedLater(fn) {
			next := fission.Object{Node: node.Map(
				node.S("apiVersion", fn.APIVersion()), node.S("kind", string(fn.Kind())),
				node.F("metadata", node.Map(node.S("name", fn.Name()))), node.F("spec", fn.Spec()),
			)}
			next.SetAnnotation(AnnotationCheck, fn.Annotation(AnnotationCheck))
			var err error
			if target.Next, err = yaml.NewRNode(next.Node).MarshalJSON(); err != nil {
				return nil, fmt.Errorf("%s: %w", fn, err)
			}
		}
		targets = append(targets, target)
	}
	return targets, nil
}

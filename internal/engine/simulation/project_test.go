package simulation_test

import (
	"cmp"
	"slices"
	"strings"

	"github.com/fission-krm/fission-krm/internal/engine/api"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/support/node"
)

// code is a version of a function's source. Its first word says what it does.
type code string

const (
	good        code = "good"
	unbuildable code = "unbuildable"
	unloadable  code = "unloadable"
	failing     code = "failing"
	rejecting   code = "rejecting"
	hanging     code = "hanging"
)

func (c code) is(kind code) bool { return strings.HasPrefix(string(c), string(kind)) }

const (
	// takenPath is served by another namespace.
	takenPath = "/taken"
	// otherJob has the schedule @daily too, and nothing in its spec tells it from the one of that address.
	otherJob = "@also-daily"
	// functionTimeout is in seconds.
	functionTimeout = 5
	cooldownPeriod  = 300
	// kinesis is the address of a queue of that type.
	kinesis = "stream"
)

// project is one commit.
type project struct {
	functions []function
	image     string
	// secrets are declared although no function may use them.
	secrets       []string
	needsApproval bool
}

type function struct {
	name string
	code code
	// previous keeps half of the traffic, as after `promote --weight 50`.
	previous code
	maxScale int
	secret   string
	triggers []trigger
	isStable bool
	group    string
	// hasInvalidCORS makes the router refuse its routes.
	hasInvalidCORS bool
	// hasLaterFields gives it some that came after Fission 1.27.
	hasLaterFields bool
	// executor is only for a function with a stream, which cannot change it.
	executor fission.Executor
}

type trigger struct {
	kind          fission.Kind
	name, address string
	// methods are separated by spaces. Only an HTTPTrigger has any.
	methods string
}

const get, post, getAndPost = "GET", "POST", "GET POST"

// routes names each thing that it answers. That of a GET is only its address.
func (t trigger) routes() []string {
	switch t.methods {
	case post:
		return []string{"POST:" + t.address}
	case getAndPost:
		return []string{t.address, "POST:" + t.address}
	}
	return []string{t.address}
}

func (t trigger) sharesARouteWith(other trigger) bool {
	return slices.ContainsFunc(t.routes(), func(route string) bool { return slices.Contains(other.routes(), route) })
}

func (p project) clone() project {
	p.functions, p.secrets = slices.Clone(p.functions), slices.Clone(p.secrets)
	for i := range p.functions {
		p.functions[i].triggers = slices.Clone(p.functions[i].triggers)
	}
	return p
}

func (p project) function(name string) *function {
	if i := slices.IndexFunc(p.functions, func(f function) bool { return f.name == name }); i >= 0 {
		return &p.functions[i]
	}
	return nil
}

func (p project) has(matches func(trigger) bool) bool {
	return slices.ContainsFunc(p.functions, func(f function) bool { return slices.ContainsFunc(f.triggers, matches) })
}

func (p project) hasRoute(route string) bool {
	return p.has(func(t trigger) bool { return slices.Contains(t.routes(), route) })
}

func (f function) codes() []code {
	if f.previous != "" {
		return []code{f.previous, f.code}
	}
	return []code{f.code}
}

func (f function) hasTakenPath() bool {
	return slices.ContainsFunc(f.triggers, func(t trigger) bool { return t.address == takenPath })
}

// release describes what one of a function's codes runs as.
func (p project) release(f function, c code) string {
	return describeRelease(c, f.maxScale, f.secret, p.image)
}

func generated(kind fission.Kind, name, hash string, spec ...node.Field) fission.Object {
	o := fission.New(fission.APIVersion, string(kind), namespace, fission.HashedName(name, hash), node.Map(spec...))
	o.SetAnnotation(fission.AnnotationGenerator, "shop")
	o.SetAnnotation(fission.AnnotationName, name)
	o.SetAnnotation(fission.AnnotationHash, hash)
	return o
}

func named(key, name string) node.Field {
	return node.F(key, node.Map(node.S("name", name), node.S("namespace", namespace)))
}

// render returns the plain objects, with the rollout settings as JSON.
func (p project) render(settings string) (all []fission.Object) {
	if len(p.functions) == 0 {
		return nil
	}
	all = append(all, generated(fission.Environment, "python", "",
		node.F("runtime", node.Map(node.S("image", p.image)))))
	secrets := slices.Clone(p.secrets)
	if p.needsApproval {
		settings = strings.Replace(`{"approval": true, `+cmp.Or(settings, "{}")[1:], ", }", "}", 1)
	}
	for _, f := range p.functions {
		all, secrets = append(all, f.render(settings)...), append(secrets, f.secret)
	}
	slices.Sort(secrets)
	for _, name := range slices.Compact(secrets) {
		if name != "" {
			all = append(all, fission.New("v1", string(fission.Secret), namespace, name, nil))
		}
	}
	return all
}

func (f function) render(settings string) (all []fission.Object) {
	var fn fission.Object
	var weights []node.Field
	for _, c := range f.codes() {
		pkg := generated(fission.Package, f.name, api.Digest(f.name, string(c)), named("environment", "python"),
			node.S("buildcmd", string(c)))
		hash := api.Digest(pkg.Name(), f.secret)
		if f.isStable {
			hash = ""
		}
		fn = generated(fission.Function, f.name, hash, named("environment", "python"),
			node.F("package", node.Map(named("packageref", pkg.Name()), node.S("functionName", string(c)))),
			node.F("concurrency", node.Int(f.maxScale)), node.F("functionTimeout", node.Int(functionTimeout)))
		if f.secret != "" {
			node.Append(fn.Spec(), named("", f.secret).Value, "secrets")
		}
		if f.executor != "" {
			node.SetText(fn.Spec(), string(f.executor), fission.StrategyPath("ExecutorType")...)
		}
		if f.hasLaterFields {
			node.Set(fn.Spec(), node.Int(10), "state", "maxKeys")
			node.SetText(fn.Spec(), "1h", "invocation", "maxAge")
		}
		fn.SetAnnotation(api.AnnotationSettings, settings)
		fn.SetAnnotation(api.AnnotationGroup, f.group)
		all, weights = append(all, pkg, fn), append(weights, node.F(fn.Name(), node.Int(50)))
	}
	for _, t := range f.triggers {
		reference := node.Map(node.S("type", "name"), node.S("name", weights[0].Key))
		key := map[fission.Kind]string{fission.TimeTrigger: "cron", fission.QueueTrigger: "topic", fission.WatchTrigger: "type"}[t.kind]
		o := generated(t.kind, t.name, "", node.S(cmp.Or(key, "relativeurl"), t.address),
			node.F("functionref", reference))
		if t.kind == fission.QueueTrigger {
			node.SetText(o.Spec(), "keda", "mqtkind")
			node.SetText(o.Spec(), map[bool]string{true: "aws-kinesis-stream", false: "redis"}[t.address == kinesis],
				"messageQueueType")
			node.Set(o.Spec(), node.Int(cooldownPeriod), "cooldownPeriod")
		}
		if t.kind == fission.QueueTrigger && t.address == "orders" {
			node.SetText(o.Spec(), "broker", "secret")
		}
		if t.address == otherJob {
			node.SetText(o.Spec(), "@daily", "cron")
			o.SetAnnotation("job", t.address)
		}
		if t.kind == fission.HTTPTrigger {
			node.Set(o.Spec(), node.Strings(strings.Fields(t.methods)...), "methods")
		}
		if t.kind == fission.HTTPTrigger && f.hasInvalidCORS {
			node.SetText(o.Spec(), "never", "corsConfig", "maxAge")
		}
		if t.kind == fission.HTTPTrigger && f.previous != "" {
			node.Set(o.Spec(), node.Map(node.S("type", "function-weights"), node.S("name", ""),
				node.F("functionweights", node.Map(weights...))), "functionref")
			o.SetAnnotation(fission.AnnotationCanary, fn.Annotation(fission.AnnotationHash))
		}
		all = append(all, o)
	}
	return all
}

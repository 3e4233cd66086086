package fission

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"slices"
	"strings"

	"github.com/robfig/cron/v3"

	"github.com/fission-krm/fission-krm/internal/support/diag"
	"github.com/fission-krm/fission-krm/internal/support/node"
	"github.com/fission-krm/fission-krm/internal/support/text"
)

func (v *validation) kindRules(o Object) {
	switch o.Kind() {
	case Environment:
		v.environmentRules(o)
	case Package:
		v.packageRules(o)
	case Function:
		v.functionRules(o)
	case HTTPTrigger:
		v.routeRules(o)
	case TimeTrigger:
		v.cronRules(o)
	case QueueTrigger:
		v.queueRules(o)
	case CanaryConfig:
		if link, ok := o.Link(HTTPTrigger); ok {
			if trigger, _ := v.target(o, link); trigger.Annotation(AnnotationCanary) != "" {
				v.errorf(o, "it would fight `promote --weight` over the weights of %s; "+
					"remove the CanaryConfig, or promote without a weight", trigger)
			}
		}
	case WatchTrigger:
		watched := node.Text(o.Spec(), "namespace")
		if o.Namespace() != "" && watched != o.Namespace() &&
			v.Version.Has(sameNamespaceVersion) {
			v.errorf(o, "spec.namespace is %q, and Fission lets a trigger watch only its own; set it to %q", watched,
				o.Namespace())
		}
	}
}

func (v *validation) environmentRules(o Object) {
	version := node.Number(o.Spec(), "version")
	if version < 1 || version > 3 {
		v.errorf(o, "spec.version must be 1, 2 or 3")
	}
	pool := node.Number(o.Spec(), "poolsize")
	if node.Number(o.Spec(), "version") < 3 && pool != 0 && pool != 3 && !o.IsEnvironmentCopy() {
		v.report(diag.Warning, o, "below version 3, Fission ignores poolsize and keeps 3 pods; use version 3")
	}
	if problem := builderNameProblem(o); problem != "" {
		v.report(diag.Warning, o, "%s; rename it, or remove its builder", problem)
	}
	v.variableRules(o, o.RuntimeContainers())
	image := node.Text(o.Spec(), "runtime", "image")
	for _, c := range node.Items(o.Spec(), "runtime", "podspec", "containers") {
		name := node.Text(c, "name")
		if node.Text(c, "image") == image && node.Get(c, "command") == nil &&
			name != o.Name() {
			v.errorf(o, "container %q has the runtime image, so Fission wants it named after the Environment; "+
				"rename it to %q", name, o.LogicalName())
		}
	}
}

func startsWithLetter(name string) bool { return name >= "a" }

// builderNameProblem says why an Environment's builder may get no Service, which is named NAME-RESOURCEVERSION.
func builderNameProblem(env Object) string {
	const longest = MaxName - len("-1234567890")
	switch {
	case node.Text(env.Spec(), "builder", "image") == "":
	case !startsWithLetter(env.Name()):
		return "its builder's Service is named after it, and must start with a letter"
	case len(env.Name()) > longest:
		return fmt.Sprintf("with a name over %d characters, that of its builder's Service can get too long, "+
			"and builds then stay pending", longest)
	}
	return ""
}

func (v *validation) packageRules(o Object) {
	if o.Archive(Source) == nil && o.Archive(Deployment) == nil {
		v.errorf(o, "has neither a source nor a deployment archive; give it one")
		return
	}
	for _, role := range []Role{Source, Deployment} {
		literal := strings.TrimRight(node.Text(o.Archive(role), "literal"), "=")
		if size := base64.RawStdEncoding.DecodedLen(len(literal) - strings.Count(literal, "\n")); size > MaxLiteral {
			v.errorf(o, "its literal is %s, and Fission admits %s; deliver it by URL", text.Size(int64(size)),
				text.Size(MaxLiteral))
		}
	}
	if _, ok := o.Link(Environment); !ok {
		v.report(diag.Warning, o, "names no Environment; set spec.environment.name")
	}
	env, isDeclared := v.environment(o)
	if !isDeclared || o.Role() != Source {
		return
	}
	switch {
	case node.Text(env.Spec(), "builder", "image") == "":
		v.errorf(o, "is source, but %s has no builder, so it would never be built; "+
			"give the environment a `builder`, or use `deployment` for code that is ready to run", env)
	case !startsWithLetter(env.Name()):
		v.errorf(o, "is source, but %s would never build it: %s; rename the Environment", env, builderNameProblem(env))
	case node.Number(env.Spec(), "version") == 1:
		v.errorf(o, "is source, but %s has version 1, for which Fission starts no builder; use version 3", env)
	}
}

func (v *validation) functionRules(o Object) {
	executor := o.Executor()
	if !slices.Contains([]Executor{Poolmgr, Newdeploy, Container}, executor) {
		v.errorf(o, "unknown executor %q; use poolmgr, newdeploy or container", executor)
		return
	}
	if executor != Poolmgr {
		minScale, maxScale := o.Scale()
		switch {
		case minScale < 0 || maxScale < 1:
			v.errorf(o, "maxScale is %d and minScale is %d; make them at least 1 and 0", maxScale, minScale)
		case maxScale < minScale:
			v.errorf(o, "maxScale %d is below minScale %d; raise the one or lower the other", maxScale, minScale)
		}
	}
	if node.Get(o.Spec(), "versioning") != nil && o.IsHashed() {
		v.errorf(o, "Fission deletes a Function's versions with it, and each release of this one has a new name; "+
			"set `naming: stable`, or remove spec.versioning")
	}
	if executor == Container {
		v.containerRules(o)
		return
	}
	for _, to := range []Kind{Environment, Package} {
		if _, ok := o.Link(to); !ok {
			v.errorf(o, "names no %s, which a %s function needs", to, executor)
		}
	}
	podspec := node.Get(o.Spec(), "podspec")
	if podspec != nil && len(podspec.Content) > 0 {
		v.report(diag.Warning, o,
			"Fission ignores spec.podspec under %s; move it to the Environment's spec.runtime.podspec", executor)
	}
	if executor == Poolmgr && (isSet(node.Get(o.Spec(), "resources", "limits")) ||
		isSet(node.Get(o.Spec(), "resources", "requests"))) {
		v.report(diag.Warning, o,
			"Fission ignores spec.resources under poolmgr; move it to the Environment, or use newdeploy")
	}
	env, isDeclared := v.environment(o)
	if isDeclared && executor == Poolmgr && node.Number(env.Spec(), "version") == 3 &&
		node.Number(env.Spec(), "poolsize") == 0 {
		isWritten := env.Generator() != "" && node.Get(env.Spec(), "poolsize") != nil
		v.report(errorIf(isWritten), o, "%s has a pool of 0, so poolmgr has no pod to run it in; "+
			"give that `spec: {poolsize: 1}`, or use newdeploy", env)
	}
	if isDeclared && strings.HasPrefix(env.Runtime(), "jvm") && !env.KeepsArchive() {
		v.errorf(o, "Fission would unpack its jar, and the JVM runtime needs it whole; "+
			"set `spec: {keeparchive: true}` on %s", env)
	}
}

func (v *validation) containerRules(o Object) {
	containers := node.Items(o.Spec(), "podspec", "containers")
	v.variableRules(o, containers)
	switch {
	case len(containers) != 1 || len(node.Items(containers[0], "ports")) != 1:
		v.errorf(o, "a container function needs exactly one container, with one port, under spec.podspec")
	case node.Text(containers[0], "name") != o.Name():
		v.errorf(o, "its container is called %q, which Fission would add as a second one; name it %q",
			node.Text(containers[0], "name"), o.LogicalName())
	case node.Get(o.Spec(), "podspec", "terminationGracePeriodSeconds") == nil:
		v.errorf(o, "Fission's executor crashes on a container function without "+
			"spec.podspec.terminationGracePeriodSeconds; set it")
	}
}

type route struct{ host, path, prefix, method string }

func (v *validation) routeRules(o Object) {
	r := route{host: node.Text(o.Spec(), "host"), prefix: node.Text(o.Spec(), "prefix")}
	if r.prefix == "" {
		r.path = node.Text(o.Spec(), "relativeurl")
	}
	shown := r.path + r.prefix
	switch {
	case !strings.HasPrefix(shown, "/") && v.isUnknown(o, shown):
	case !strings.HasPrefix(shown, "/") || slices.Contains(strings.Split(shown, "/"), ".."):
		v.errorf(o, "the route %q must start with a slash and have no \"..\"", shown)
	case !hasFluxPlaceholder(shown) && routeProblem(shown) != "":
		v.errorf(o, "the route %q %s", shown, routeProblem(shown))
	case v.Version.Has(25) && (slices.Contains([]string{"/", "/router-healthz", "/readyz", "/_version", "/auth/login"},
		shown) || strings.HasPrefix(shown, "/fission-function/")):
		v.errorf(o, "Fission's router keeps the route %q for itself; use another", shown)
	}
	if r.host != "" && !IsSubdomain(r.host) && !v.isUnknown(o, r.host) {
		v.errorf(o, "the host %q must be a lower-case host name, without a scheme or port", r.host)
	}
	r.path = withoutParameterNames(r.path)
	methods := []string{node.Text(o.Spec(), "method")}
	for _, m := range node.Items(o.Spec(), "methods") {
		methods = append(methods, m.Value)
	}
	for _, r.method = range slices.DeleteFunc(methods, func(m string) bool { return m == "" }) {
		// Namespaces in one render may be bound for different clusters, and so for different routers.
		first, taken := v.routes[r]
		if taken && first != o {
			v.report(errorIf(first.Namespace() == o.Namespace()), o, "%s %s is also the route of %s in namespace %s, "+
				"and the router would pick either; change a path, method or host",
				r.method, shown, first, cmp.Or(first.Namespace(), "default"))
		}
		v.routes[r] = o
	}
}

// withoutParameterNames makes /items/{id} and /items/{key} one route.
func withoutParameterNames(path string) string {
	segments := strings.Split(path, "/")
	for i, s := range segments {
		if strings.HasPrefix(s, "{") && strings.HasSuffix(s, "}") && strings.Count(s, "{") == 1 &&
			!strings.Contains(s, ":") {
			segments[i] = "{}"
		}
	}
	return strings.Join(segments, "/")
}

func (v *validation) cronRules(o Object) {
	schedule := node.Text(o.Spec(), "cron")
	if v.isUnknown(o, schedule) {
		return
	}
	rest := schedule
	if strings.HasPrefix(rest, "TZ=") || strings.HasPrefix(rest, "CRON_TZ=") { // the zones that count are the cluster's
		_, rest, _ = strings.Cut(rest, " ")
	}
	const fields = cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow
	parser := cron.NewParser(cron.SecondOptional | fields | cron.Descriptor)
	if _, err := parser.Parse(strings.TrimSpace(strings.ReplaceAll(rest, "=", "?="))); err != nil {
		// The parser panics on a second "TZ=".
		v.errorf(o, "%q is not a schedule (%v); write it like \"*/5 * * * *\", \"@hourly\" or \"@every 30s\"", schedule,
			err)
	}
}

func (v *validation) queueRules(o Object) {
	types := []string{"kafka"}
	if node.Text(o.Spec(), "mqtkind") == "keda" {
		types = append(types, "aws-sqs-queue", "aws-kinesis-stream", "gcp-pubsub", "stan", "rabbitmq", "redis",
			"nats-jetstream")
	}
	queue := node.Text(o.Spec(), "messageQueueType")
	if !slices.Contains(types, queue) && !v.isUnknown(o, queue) {
		v.report(errorIf(v.Version <= KnownVersion), o, "Fission has no queue type %q for this mqtkind; %s", queue,
			text.Suggest(queue, types))
	}
}

package generate

import (
	"cmp"
	"path/filepath"

	"github.com/fission-krm/fission-krm/internal/leaf/node"
	"github.com/fission-krm/fission-krm/internal/leaf/text"
	"github.com/fission-krm/fission-krm/pkg/config"
	"github.com/fission-krm/fission-krm/pkg/fission"
)

// What Fission's CLI writes where the user says nothing.
const (
	defaultEnvironmentVersion = 3
	defaultPoolSize           = 3
	defaultBuildCommand       = "build"
	defaultGracePeriod        = 360
	defaultPort               = 8888
)

// expand turns the config's shorthand into plain objects with logical names.
func (r *run) expand() {
	spec := r.Config.Spec
	fromSpecs := r.expandSpecs()
	for _, env := range spec.Environments {
		r.expandEnvironment(env)
	}
	for _, pkg := range spec.Packages {
		o := r.expandPackage(pkg.Name, pkg.Namespace, pkg.Code, pkg.Location)
		r.applyExtras(o, config.Extras{Labels: pkg.Labels, Annotations: pkg.Annotations})
	}
	var functions []config.Function
	for _, entry := range spec.Functions {
		functions = append(functions, r.each(entry)...)
	}
	for _, fn := range functions { // first, since a function may use another's
		if fn.Package == "" && fission.Executor(fn.Executor) != fission.Container {
			r.expandPackage(fn.Name, fn.Namespace, fn.Code, fn.Location)
		}
	}
	for _, fn := range functions {
		r.expandFunction(fn)
	}
	r.skipUnused(fromSpecs)
}

// each returns the functions that an entry stands for.
func (r *run) each(entry config.Function) (functions []config.Function) {
	if entry.Each == "" {
		return []config.Function{entry}
	}
	at := entry.Field("each")
	matches, err := r.Root.Sources(at.BaseDir(), string(entry.Each))
	r.problems.AddError(at.Position(), err)
	if err == nil && len(matches) == 0 {
		r.problems.Errorf(at.Position(), "%q matches nothing; it is relative to the config, and * does not cross a slash as ** does", entry.Each)
	}
	taken := map[string]string{}
	for _, match := range matches {
		rel, _ := filepath.Rel(at.BaseDir(), match.Path) // both are absolute
		rel = filepath.ToSlash(rel)
		fn, err := entry.For(rel, match.IsDir)
		switch first, clash := taken[fn.Name]; {
		case err != nil:
			r.problems.AddError(at.Position(), err)
		case clash:
			r.problems.Errorf(at.Position(), "%s and %s would both be the function %q; rename one, or put {name} in the entry's name", first, rel, fn.Name)
		default:
			taken[fn.Name] = rel
			functions = append(functions, fn)
		}
	}
	return functions
}

func (r *run) expandEnvironment(env config.Environment) {
	version := defaultEnvironmentVersion
	if env.Version != nil {
		version = *env.Version
	}
	spec := node.Map(
		node.F("version", node.Int(version)),
		node.F("runtime", node.Map()),
		node.F("poolsize", node.Int(defaultPoolSize)),
		node.F("terminationGracePeriod", node.Int(defaultGracePeriod)),
	)
	o := r.declareObject(fission.Environment, env.Name, env.Namespace, spec, env.Position())
	r.patchEnvironment(o, config.EnvironmentPatch{Location: env.Location, Image: env.Image, Builder: env.Builder, Variables: env.Variables, Extras: env.Extras})
}

// reference returns a nested reference. placeInNamespaces fills in its namespace.
func reference(name string) *node.Node { return node.Map(node.Optional("name", name)) }

func (r *run) expandPackage(name, namespace string, code config.Code, at config.Location) *object {
	role, archive := fission.Deployment, code.Deployment
	if code.Source != nil {
		role, archive = fission.Source, code.Source
	}
	spec := node.Map(node.F("environment", reference(code.Environment)), node.Optional("buildcmd", code.BuildCmd))
	o := r.declareObject(fission.Package, name, namespace, spec, at.Position())
	o.SetAnnotation(annotationRebuild, code.Rebuild)
	switch {
	case archive.URL != "":
		setExternal(o, role, urlArchive(archive.URL, archive.SHA256))
	case archive.OCI != "":
		setExternal(o, role, ociArchive(archive.OCI, r.delivery(code.Delivery).OCI.ImagePullSecrets))
	default:
		o.code = &pending{role: role, spec: r.sourceSpec(archive, role), delivery: code.Delivery, at: archive.Position()}
	}
	return o
}

func (r *run) expandFunction(fn config.Function) {
	executor := fission.Executor(fn.Executor)
	packageName, namespace := fn.Package, fn.Namespace
	if packageName != "" {
		pkg := r.sharedPackage(fn)
		if pkg == nil {
			return
		}
		fn.Environment, namespace = cmp.Or(fn.Environment, node.Text(pkg.Spec(), "environment", "name")), cmp.Or(namespace, pkg.Namespace())
	} else if executor != fission.Container {
		packageName = fn.Name
	}
	spec := node.Map(
		node.F("environment", reference(fn.Environment)),
		node.F("package", node.Map(node.F("packageref", reference(packageName)), node.Optional("functionName", fn.Entrypoint))),
		node.F("InvokeStrategy", node.Map(
			node.S("StrategyType", "execution"),
			node.F("ExecutionStrategy", node.Map(node.S("ExecutorType", string(executor)))),
		)),
	)
	o := r.declareObject(fission.Function, fn.Name, namespace, spec, fn.Position())
	o.naming = cmp.Or(r.Config.Spec.Naming, config.Hashed)
	if executor == fission.Container {
		node.Set(spec, containerPod(fn), "podspec")
	}
	if fn.Inherited.Spec.Node != nil {
		own := node.Clone(spec)
		if containers := node.Items(own, "podspec", "containers"); len(containers) > 0 && fn.Port == nil {
			node.Delete(containers[0], "ports")
		}
		r.applyExtras(o, fn.Inherited.Extras)
		mergeSpec(spec, own)
		capPool(o, fn.Inherited.Spec)
	}
	r.setVariables(o, fn.Inherited.Variables, fn.Location)
	r.applySettings(o, fn.Settings, fn.Location, true)
	r.completeFunction(o)
	for _, trigger := range fn.Triggers {
		r.expandTrigger(trigger, fn.Name, namespace)
	}
}

// sharedPackage finds the package that fn names. Of several, it takes the one that will be in its namespace.
func (r *run) sharedPackage(fn config.Function) *object {
	candidates := r.named[alias{fission.Package, fn.Package}]
	for _, pkg := range candidates {
		if cmp.Or(pkg.Namespace(), r.Namespace()) == cmp.Or(fn.Namespace, r.Namespace()) {
			return pkg
		}
	}
	if len(candidates) > 0 {
		return candidates[0]
	}
	var names []string
	for _, pkg := range r.ofKind(fission.Package) {
		names = append(names, pkg.logical)
	}
	r.problems.Errorf(fn.Field("package").Position(), "unknown package %q; %s", fn.Package, text.Suggest(fn.Package, names))
	return nil
}

func containerPod(fn config.Function) *node.Node {
	port := defaultPort
	if fn.Port != nil {
		port = *fn.Port
	}
	return node.Map(node.F("containers", node.List(node.Map(
		node.S("name", fn.Name),
		node.S("image", fn.Image),
		node.F("ports", node.List(node.Map(node.S("name", "http-env"), node.F("containerPort", node.Int(port))))),
	))))
}

// completeFunction fills in what Fission's CLI would, where leaving it out would change the meaning.
func (r *run) completeFunction(o *object) {
	spec, executor := o.Spec(), o.Executor()
	node.SetText(spec, "execution", "InvokeStrategy", "StrategyType")
	node.SetText(spec, string(executor), fission.StrategyPath("ExecutorType")...)
	if executor != fission.Poolmgr {
		node.Default(spec, node.Int(1), fission.StrategyPath("MinScale")...)
		node.Default(spec, node.Int(max(1, node.Number(spec, fission.StrategyPath("MinScale")...))), fission.StrategyPath("MaxScale")...)
	}
	if executor != fission.Container {
		return
	}
	node.Default(spec, node.Int(defaultGracePeriod), "podspec", "terminationGracePeriodSeconds")
	node.Default(spec, node.Map(), "environment")
	node.Default(spec, node.Map(), "package", "packageref")
	if !r.version.Has(25) { // older CRDs require the name, and newer ones refuse an empty one
		node.Default(spec, node.String(""), "environment", "name")
	}
}

func (r *run) expandTrigger(t config.Trigger, function, namespace string) {
	var kind fission.Kind
	var spec *node.Node
	switch {
	case t.HTTP != nil:
		methods := node.List()
		for _, m := range t.HTTP.Methods {
			methods.Content = append(methods.Content, node.String(string(m)))
		}
		if len(methods.Content) == 0 && node.Get(t.Spec.Node, "method") == nil {
			methods = node.Strings("GET")
		}
		// The CRD's rules read relativeurl, so it must be there even when empty.
		kind, spec = fission.HTTPTrigger, node.Map(node.S("relativeurl", t.HTTP.Path), node.Optional("prefix", t.HTTP.Prefix), node.Optional("host", t.HTTP.Host), node.F("methods", methods))
	case t.Queue != nil:
		kind, spec = fission.QueueTrigger, node.Map(node.S("messageQueueType", t.Queue.Type), node.S("topic", t.Queue.Topic),
			node.S("mqtkind", "keda"), node.S("contentType", "application/json"))
	case t.Watch != nil:
		kind, spec = fission.WatchTrigger, node.Map(node.S("type", string(t.Watch.Type)))
	default:
		kind, spec = fission.TimeTrigger, node.Map(node.S("cron", t.Cron))
	}
	node.Set(spec, node.Map(node.S("type", "name"), node.S("name", function)), "functionref")
	o := r.declareObject(kind, cmp.Or(t.Name, function), namespace, spec, t.Position())
	r.applyExtras(o, t.Extras)
	completeQueue(o)
}

// completeQueue fills in the scaling that Fission's CLI would. Fission's KEDA
// manager crashes on an update to a trigger that lacks one of these.
func completeQueue(o *object) {
	if o.kind != fission.QueueTrigger || node.Text(o.Spec(), "mqtkind") != "keda" {
		return
	}
	node.Default(o.Spec(), node.Int(30), "pollingInterval")
	node.Default(o.Spec(), node.Int(300), "cooldownPeriod")
	node.Default(o.Spec(), node.Int(0), "minReplicaCount")
	node.Default(o.Spec(), node.Int(100), "maxReplicaCount")
}

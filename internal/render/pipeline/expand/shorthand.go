// Package expand makes plain Fission objects, under logical names, of all that a generator takes:
// the config's shorthand, a `fission spec` directory, a lock, and the items of a host.
package expand

import (
	"cmp"
	"context"
	"path/filepath"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/render/config"
	"github.com/fission-krm/fission-krm/internal/render/pipeline/model"
	"github.com/fission-krm/fission-krm/internal/render/pipeline/pack"
	"github.com/fission-krm/fission-krm/internal/render/pipeline/settings"
	"github.com/fission-krm/fission-krm/internal/render/source"
	"github.com/fission-krm/fission-krm/internal/support/budget"
	"github.com/fission-krm/fission-krm/internal/support/node"
	"github.com/fission-krm/fission-krm/internal/support/text"
)

// What Fission's CLI writes where the user says nothing.
const (
	defaultEnvironmentVersion = 3
	defaultPoolSize           = 3
	defaultPort               = 8888
)

// Shorthand adds the environments, packages and functions of a config.
type Shorthand struct {
	Spec config.Spec
	Root *source.Root
	// Namespace is where objects will go that name none.
	Namespace  string
	Deliveries pack.Deliveries
}

type expansion struct {
	settings.Editor
	Spec         config.Spec
	Namespace    string
	Deliveries   pack.Deliveries
	packageNames *text.Choices
	// weighed is how many of the set's objects have been counted against the budget.
	weighed int
}

// Apply implements model.Step.
func (h Shorthand) Apply(ctx context.Context, s *model.Set) error {
	x := &expansion{
		Editor: settings.Editor{Set: s, Root: h.Root}, Spec: h.Spec, Namespace: h.Namespace, Deliveries: h.Deliveries,
	}
	var functions []config.Function
	if err := expandAll(ctx, x, h.Spec.Environments, x.expandEnvironment); err != nil {
		return err
	}
	for _, entry := range h.Spec.Functions {
		matching, err := x.each(ctx, entry)
		if err != nil {
			return err
		}
		functions = append(functions, matching...)
	}
	for _, pkg := range h.Spec.Packages {
		o := x.expandPackage(pkg.Name, pkg.Namespace, pkg.Code, pkg.Location)
		x.ApplyExtras(o, config.Extras{Labels: pkg.Labels, Annotations: pkg.Annotations})
	}
	for _, fn := range functions { // first, since a function may use another's
		if fn.Package == "" && fission.Executor(fn.Executor) != fission.Container {
			x.expandPackage(fn.Name, fn.Namespace, fn.Code, fn.Location)
		}
	}
	x.packageNames = text.NewChoices(s.LogicalNames(fission.Package))
	return expandAll(ctx, x, functions, x.expandFunction)
}

// expandAll weighs as it goes, since one env file can make each of many entries large.
func expandAll[Entry any](ctx context.Context, x *expansion, entries []Entry, expand func(Entry)) error {
	for _, entry := range entries {
		expand(entry)
		if err := model.Weigh(ctx, x.Set.All[x.weighed:]...); err != nil {
			return err
		}
		x.weighed = len(x.Set.All)
	}
	return nil
}

// each returns the functions that an entry stands for.
func (x *expansion) each(ctx context.Context, entry config.Function) (functions []config.Function, _ error) {
	if entry.Each == "" {
		return []config.Function{entry}, nil
	}
	at := entry.Field("each")
	matches, err := x.Root.Sources(at.BaseDir(), string(entry.Each))
	x.Set.Problems.AddError(at.Position(), err)
	if err == nil && len(matches) == 0 {
		x.Set.Problems.Errorf(at.Position(),
			"%q matches nothing; it is relative to the config, and * does not cross a slash as ** does", entry.Each)
	}
	values := entry.Size() + entry.Inherited.Spec.Size() + 2*len(entry.Inherited.Env)
	if err := cmp.Or(ctx.Err(), budget.From(ctx).SpendValues(len(matches)*values)); err != nil {
		return nil, err
	}
	taken := map[string]string{}
	for _, match := range matches {
		rel, _ := filepath.Rel(at.BaseDir(), match.Path) // both are absolute
		rel = filepath.ToSlash(rel)
		fn, err := entry.For(rel, match.IsDir)
		first, clash := taken[fn.Name]
		switch {
		case err != nil:
			x.Set.Problems.AddError(at.Position(), err)
		case clash:
			x.Set.Problems.Errorf(at.Position(), "%s and %s would both be the function %q; "+
				"rename one, or put {name} in the entry's name", first, rel, fn.Name)
		default:
			taken[fn.Name] = rel
			functions = append(functions, fn)
		}
	}
	return functions, nil
}

func (x *expansion) expandEnvironment(env config.Environment) {
	if !env.External {
		declareEnvironment(x.Editor, env, defaultEnvironment())
	}
}

func defaultEnvironment() *node.Node {
	return node.Map(
		node.F("version", node.Int(defaultEnvironmentVersion)),
		node.F("runtime", node.Map()),
		node.F("poolsize", node.Int(defaultPoolSize)),
		node.F("terminationGracePeriod", node.Int(settings.GracePeriod)),
	)
}

// declareEnvironment adds an Environment that has the entry's fields on top of spec.
func declareEnvironment(e settings.Editor, env config.Environment, spec *node.Node) *model.Object {
	if env.Version != nil {
		node.Set(spec, node.Int(*env.Version), "version")
	}
	o := e.Set.Declare(fission.Environment, env.Name, env.Namespace, spec, env.Position())
	if env.Runtime != "" {
		o.SetAnnotation(fission.AnnotationRuntime, string(env.Runtime))
	}
	e.ChangeEnvironment(o, config.EnvironmentPatch{
		Location: env.Location, Image: env.Image, Builder: env.Builder, Variables: env.Variables, Extras: env.Extras,
	})
	return o
}

// reference returns a nested reference. transform.Namespaces fills in its namespace.
func reference(name string) *node.Node { return node.Map(node.Optional("name", name)) }

func (x *expansion) expandFunction(fn config.Function) {
	executor := fission.Executor(fn.Executor)
	packageName, namespace := fn.Package, fn.Namespace
	if packageName != "" {
		pkg := x.sharedPackage(fn)
		if pkg == nil {
			return
		}
		fn.Environment = cmp.Or(fn.Environment, node.Text(pkg.Spec(), "environment", "name"))
		namespace = cmp.Or(namespace, pkg.Namespace())
	} else if executor != fission.Container {
		packageName = fn.Name
	}
	spec := node.Map(
		node.F("environment", reference(fn.Environment)),
		node.F("package",
			node.Map(node.F("packageref", reference(packageName)), node.Optional("functionName", fn.Entrypoint))),
		node.F("InvokeStrategy", node.Map(
			node.S("StrategyType", "execution"),
			node.F("ExecutionStrategy", node.Map(node.S("ExecutorType", string(executor)))),
		)),
	)
	o := x.Set.Declare(fission.Function, fn.Name, namespace, spec, fn.Position())
	o.Naming = cmp.Or(x.Spec.Naming, config.Hashed)
	if executor == fission.Container {
		node.Set(spec, containerPod(fn), "podspec")
	}
	if fn.Inherited.Spec.Node != nil {
		own := node.Clone(spec)
		containers := node.Items(own, "podspec", "containers")
		if len(containers) > 0 && fn.Port == nil {
			node.Delete(containers[0], "ports")
		}
		x.ApplyExtras(o, fn.Inherited.Extras)
		settings.MergeSpec(spec, own)
		settings.CapPool(o, fn.Inherited.Spec)
	}
	x.SetVariables(o, fn.Inherited.Variables, fn.Location)
	x.ChangeFunction(o, fn.Settings, fn.Location, true)
	x.CompleteFunction(o)
	for _, trigger := range fn.Triggers {
		x.expandTrigger(trigger, fn.Name, namespace)
	}
}

// sharedPackage finds the package that fn names. Of several, it takes the one that will be in its namespace.
func (x *expansion) sharedPackage(fn config.Function) *model.Object {
	candidates := x.Set.Named(fission.Package, fn.Package)
	for _, pkg := range candidates {
		if cmp.Or(pkg.Namespace(), x.Namespace) == cmp.Or(fn.Namespace, x.Namespace) {
			return pkg
		}
	}
	if len(candidates) > 0 {
		return candidates[0]
	}
	x.Set.Problems.Errorf(fn.Field("package").Position(), "unknown package %q; %s", fn.Package,
		x.packageNames.Suggest(fn.Package))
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

// Package flux writes the Flux objects that roll the stages out in order.
package flux

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/fission-krm/fission-krm/internal/config"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/flux/fluxsource"
	"github.com/fission-krm/fission-krm/internal/node"
)

// Layout says where the stages are, and what to call the objects.
type Layout struct {
	Name, Namespace, ServeName string
	// Check asks for the three stages of a checked rollout.
	Check bool
	// Repository, with Tag or Digest, asks for an OCIRepository. Without it the source exists already.
	Repository, Tag, Digest string
	Insecure                bool
	SecretName              string
	SourceKind, SourceName  string
	// Path is the directory in the source that holds the stages, or with InCluster the project.
	Path string
	// InCluster asks for a FissionArtifact, which renders the source with Overlay, Preview and Images.
	InCluster       bool
	Overlay         string
	Preview         string
	Images          map[string]string
	TargetNamespace string
	// Timeout must cover the longest build.
	Interval, Timeout time.Duration
}

// Objects returns the OCIRepository and the FissionArtifact, if they are asked for, and a Kustomization for each stage.
func (l Layout) Objects() (objects []*node.Node) {
	if l.Repository != "" {
		l.SourceKind, l.SourceName = "OCIRepository", l.Name
		spec := node.Map(node.S("interval", "1m"), node.S("url", "oci://"+l.Repository),
			node.F("ref", node.Map(node.Optional("tag", l.Tag), node.Optional("digest", l.Digest))))
		if l.SecretName != "" {
			node.Set(spec, node.String(l.SecretName), "secretRef", "name")
		}
		if l.InCluster {
			node.Set(spec, node.String(fluxsource.Ignore(l.SourceKind)), "ignore")
		}
		if l.Insecure {
			node.Set(spec, node.Bool(true), "insecure")
		}
		objects = append(objects, l.object("source.toolkit.fluxcd.io/v1", l.SourceKind, l.Name, spec))
	}
	if l.InCluster {
		objects = append(objects, l.artifact())
		l.SourceKind, l.SourceName, l.Path, l.TargetNamespace = "ExternalArtifact", l.Name, "", ""
	}
	buildName := l.Name + "-" + string(fission.Build)
	// Nothing in build is pruned: Functions still run on the old Package until serve is applied, and a
	// rollback needs no rebuild.
	build := l.kustomization(fission.Build, buildName, node.F("prune", node.Bool(false)),
		node.F("wait", node.Bool(true)), node.F("healthCheckExprs", healthChecks()))
	objects, last, previous := append(objects, build), fission.Serve, buildName
	after := func(name string) node.Field { return node.F("dependsOn", node.List(node.Map(node.S("name", name)))) }
	if l.Check {
		// It prunes only old Jobs. All else in it says so itself, and is removed by the sweep.
		last, previous = fission.Live, l.Name+"-"+string(fission.Check)
		objects = append(objects, l.kustomization(fission.Check, previous, node.F("prune", node.Bool(true)),
			node.S("deletionPolicy", "Orphan"), node.F("wait", node.Bool(true)), after(buildName),
			node.F("healthCheckExprs", healthChecks(fission.Function))))
	}
	// The last one keeps its name in either layout, since deleting it would prune every route.
	return append(objects, l.kustomization(last, l.ServeName, node.F("prune", node.Bool(true)), after(previous)))
}

func (l Layout) artifact() *node.Node {
	spec := node.Map(node.F("sourceRef", node.Map(node.S("kind", l.SourceKind), node.S("name", l.SourceName))),
		node.S("path", "."+path.Join("/", l.Path)), node.Optional("overlay", l.Overlay),
		node.Optional("preview", l.Preview),
		node.Optional("targetNamespace", l.TargetNamespace))
	for _, environment := range slices.Sorted(maps.Keys(l.Images)) {
		node.Set(spec, node.String(l.Images[environment]), "images", environment)
	}
	return l.object(config.APIVersion, "FissionArtifact", l.Name, spec)
}

// Preface returns a YAML comment with what the existing source needs, if anything.
func (l Layout) Preface() string {
	needs := fluxsource.Ignore(l.SourceKind)
	if !l.InCluster || needs == "" {
		return ""
	}
	return fmt.Sprintf("# Flux leaves files out of its artifacts. Add this to the %s %s, after any lines of your "+
		"own:\n#\n#   spec:\n#     ignore: |\n#       %s\n", l.SourceKind, l.SourceName,
		strings.ReplaceAll(strings.TrimSpace(needs), "\n", "\n#       "))
}

func (l Layout) kustomization(stage fission.Stage, name string, more ...node.Field) *node.Node {
	fields := append([]node.Field{
		node.F("sourceRef", node.Map(node.S("kind", l.SourceKind), node.S("name", l.SourceName))),
		node.S("path", "."+path.Join("/", l.Path, string(stage))),
		node.Optional("targetNamespace", l.TargetNamespace),
		node.S("interval", l.Interval.String()), node.S("retryInterval", "1m"), node.S("timeout", l.Timeout.String()),
	}, more...)
	return l.object("kustomize.toolkit.fluxcd.io/v1", "Kustomization", name, node.Map(fields...))
}

func (l Layout) object(apiVersion, kind, name string, spec *node.Node) *node.Node {
	return node.Map(node.S("apiVersion", apiVersion), node.S("kind", kind),
		node.F("metadata", node.Map(node.S("name", name), node.S("namespace", l.Namespace))), node.F("spec", spec))
}

// healthChecks makes Flux wait for builds. What matches neither expression is
// in progress. CEL cannot ask whether `status` itself exists: until it does,
// the expressions fail to evaluate, and Flux waits in that case too.
func healthChecks(alwaysHealthy ...fission.Kind) *node.Node {
	check := func(kind fission.Kind, expressions ...node.Field) *node.Node {
		return node.Map(append([]node.Field{node.S("apiVersion", fission.APIVersion), node.S("kind", string(kind))},
			expressions...)...)
	}
	list := node.List(
		check(fission.Package,
			node.S("failed", "has(status.buildstatus) && status.buildstatus == 'failed'"),
			node.S("current", "has(status.buildstatus) && status.buildstatus in ['succeeded', 'none']")),
		// An Environment's conditions are no reason to hold a release.
		check(fission.Environment, node.S("current", "true")),
		// A claim may bind only with its first pod, which a later stage makes.
		node.Map(node.S("apiVersion", "v1"), node.S("kind", string(fission.VolumeClaim)), node.S("current", "true")),
	)
	for _, kind := range alwaysHealthy {
		list.Content = append(list.Content, check(kind, node.S("current", "true")))
	}
	return list
}

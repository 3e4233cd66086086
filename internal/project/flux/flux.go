// Package flux writes the Flux objects that deploy a project.
package flux

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/project/flux/fluxsource"
	"github.com/fission-krm/fission-krm/internal/render"
	"github.com/fission-krm/fission-krm/internal/support/node"
)

// The defaults of Layout.Interval and Layout.Timeout.
const (
	DefaultInterval = 10 * time.Minute
	DefaultTimeout  = 15 * time.Minute
)

// Layout says where the manifests are, and what to call the objects.
type Layout struct {
	Name, Namespace, ServeName string
	// NoCheck asks for the two stages of a project with `rollout.check: false`.
	NoCheck bool
	// Waits has the Kustomization wait for each rollout, and so hold back the next commit.
	Waits bool
	// ServiceAccount is the one that Flux applies as.
	ServiceAccount string
	// Repository, with Tag or Digest, asks for an OCIRepository. Without it the source exists already.
	Repository, Tag, Digest string
	Insecure                bool
	SecretName              string
	SourceKind, SourceName  string
	// Path is the directory in the source that `render -o` wrote, or with InCluster the project.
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

// Objects returns the OCIRepository and the FissionArtifact, if they are asked for, and the Kustomizations.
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
	prune, wait := node.F("prune", node.Bool(true)), node.F("wait", node.Bool(true))
	if !l.NoCheck {
		return append(objects, l.kustomization(render.RolloutDir, l.ServeName, prune, wait,
			node.F("healthCheckExprs", l.rolloutHealthChecks())))
	}
	// Nothing in build is pruned: Functions still run on the old Package until serve is applied, and a
	// rollback needs no rebuild.
	buildName := l.Name + "-" + string(fission.Build)
	return append(objects,
		l.kustomization(string(fission.Build), buildName, node.F("prune", node.Bool(false)), wait,
			node.F("healthCheckExprs", buildHealthChecks())),
		l.kustomization(string(fission.Serve), l.ServeName, prune,
			node.F("dependsOn", node.List(node.Map(node.S("name", buildName))))))
}

func (l Layout) artifact() *node.Node {
	spec := node.Map(node.F("sourceRef", node.Map(node.S("kind", l.SourceKind), node.S("name", l.SourceName))),
		node.S("path", "."+path.Join("/", l.Path)), node.Optional("overlay", l.Overlay),
		node.Optional("preview", l.Preview),
		node.Optional("targetNamespace", l.TargetNamespace))
	for _, environment := range slices.Sorted(maps.Keys(l.Images)) {
		node.Set(spec, node.String(l.Images[environment]), "images", environment)
	}
	return l.object(fission.OurAPIVersion, "FissionArtifact", l.Name, spec)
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

func (l Layout) kustomization(dir, name string, more ...node.Field) *node.Node {
	fields := append([]node.Field{
		node.F("sourceRef", node.Map(node.S("kind", l.SourceKind), node.S("name", l.SourceName))),
		node.S("path", "."+path.Join("/", l.Path, dir)),
		node.Optional("serviceAccountName", l.ServiceAccount),
		node.Optional("targetNamespace", l.TargetNamespace),
		node.S("interval", l.Interval.String()), node.S("retryInterval", "1m"), node.S("timeout", l.Timeout.String()),
	}, more...)
	return l.object("kustomize.toolkit.fluxcd.io/v1", "Kustomization", name, node.Map(fields...))
}

func (l Layout) object(apiVersion, kind, name string, spec *node.Node) *node.Node {
	return node.Map(node.S("apiVersion", apiVersion), node.S("kind", kind),
		node.F("metadata", node.Map(node.S("name", name), node.S("namespace", l.Namespace))), node.F("spec", spec))
}

// buildHealthChecks makes Flux wait for builds. What matches neither expression is
// in progress. CEL cannot ask whether `status` itself exists: until it does,
// the expressions fail to evaluate, and Flux waits in that case too.
func buildHealthChecks() *node.Node {
	return withoutNeedlessWaits(healthCheck(fission.APIVersion, fission.Package,
		"has(status.buildstatus) && status.buildstatus == 'failed'",
		"has(status.buildstatus) && status.buildstatus in ['succeeded', 'none']"))
}

// rolloutHealthChecks leaves builds to the rollouts, which try again where that may help. Flux applies no commit while
// it waits, so a rollout is healthy unless it has failed: the controller has Flux look again when that changes.
func (l Layout) rolloutHealthChecks() *node.Node {
	current := "has(status.phase)"
	if l.Waits { // but not for a canary or an approval, which may take days
		current += " && (status.phase == 'Waiting' || status.phase == 'Observing' && has(status.weight) || " +
			"status.conditions.exists(c, c.type == 'Ready' && c.status == 'True'))"
	}
	return withoutNeedlessWaits(
		healthCheck(fission.OurAPIVersion, "FissionRollout", "has(status.phase) && status.phase == 'Failed'", current),
		healthCheck(fission.APIVersion, fission.Package, "", "true"))
}

func withoutNeedlessWaits(checks ...*node.Node) *node.Node {
	return node.List(append(checks,
		// An Environment's conditions are no reason to hold a release.
		healthCheck(fission.APIVersion, fission.Environment, "", "true"),
		// A claim may bind only with its first pod.
		healthCheck("v1", fission.VolumeClaim, "", "true"))...)
}

func healthCheck(apiVersion string, kind fission.Kind, failed, current string) *node.Node {
	return node.Map(node.S("apiVersion", apiVersion), node.S("kind", string(kind)), node.Optional("failed", failed),
		node.S("current", current))
}

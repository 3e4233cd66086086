package scaffold

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/fission/deployer"
	"github.com/fission-krm/fission-krm/internal/project/flux"
	"github.com/fission-krm/fission-krm/internal/project/flux/fluxsource"
	"github.com/fission-krm/fission-krm/internal/render/config"
	"github.com/fission-krm/fission-krm/internal/render/git"
	"github.com/fission-krm/fission-krm/internal/support/node"
	"github.com/fission-krm/fission-krm/internal/support/text"
)

// Deployers returns those that init can write the objects of.
func Deployers() []string { return []string{string(deployer.Flux), string(deployer.ArgoCD), "kpt"} }

// placeholderURL stands in where the repository has no remote yet.
const placeholderURL = "https://git.example.com/REPLACE-ME.git"

// origin is where a deployer finds the project.
type origin struct{ url, branch, path string }

func (p Project) origin(ctx context.Context) origin {
	dir, below := p.Dir, "."
	for _, err := os.Stat(dir); err != nil && dir != filepath.Dir(dir); _, err = os.Stat(dir) { // it is yet to be made
		dir, below = filepath.Dir(dir), path.Join(filepath.Base(dir), below)
	}
	repository := git.Around(dir)
	url := repository.Origin(ctx)
	if host, rest, isSCP := strings.Cut(url, ":"); isSCP && !text.HasScheme(url) { // which Flux does not take
		url = "ssh://" + host + "/" + rest
	}
	return origin{
		url: cmp.Or(url, placeholderURL), branch: cmp.Or(repository.Branch(ctx), "main"),
		path: path.Join(repository.PathInTree(ctx), below),
	}
}

// addDeployer writes only the deployer's file, for a project that exists.
func (p Project) addDeployer(ctx context.Context, c *config.Config) (written []string, _ error) {
	overlays := slices.Sorted(maps.Keys(c.Spec.Overlays))
	if len(overlays) == 0 {
		overlays = []string{""}
	}
	data, err := p.deployerFile(ctx, cmp.Or(p.Name, c.Metadata.Name), overlays)
	if err != nil {
		return nil, err
	}
	name := p.Deployer + ".yaml"
	if err := create(filepath.Join(p.Dir, name), data); err != nil {
		return nil, fmt.Errorf("%w; init overwrites nothing", err)
	}
	return []string{name}, nil
}

// deployerFile returns the objects that have Flux or Argo CD deploy each overlay. A project with none has one.
func (p Project) deployerFile(ctx context.Context, name string, overlays []string) ([]byte, error) {
	tool, from := p.Deployer, p.origin(ctx)
	var objects []*node.Node
	preface := "# Apply this once. Argo CD then deploys each push, with the plugin of deploy/argocd.\n"
	if tool == string(deployer.Flux) {
		preface = "# Apply this once. Flux then deploys each push, with the controller of deploy/controller.\n" +
			"# Without the `ignore` lines, Flux would leave images and zips out of your source.\n"
		objects = append(objects, fission.New("source.toolkit.fluxcd.io/v1", "GitRepository", "flux-system", name,
			node.Map(
				node.S("interval", "1m"), node.S("url", from.url),
				node.F("ref", node.Map(node.S("branch", from.branch))),
				node.S("ignore", fluxsource.Ignore("GitRepository")),
			)).Node)
	}
	for _, overlay := range overlays {
		own, from := strings.TrimSuffix(name+"-"+overlay, "-"), from
		if _, err := os.Stat(filepath.Join(p.Dir, "overlays", overlay, "kustomization.yaml")); err == nil {
			from.path, overlay = path.Join(from.path, "overlays", overlay), ""
		}
		if tool == string(deployer.ArgoCD) {
			objects = append(objects, application(own, from, overlay))
			continue
		}
		layout := flux.Layout{
			Name: own, Namespace: "flux-system", InCluster: true, Path: from.path, Overlay: overlay,
			Interval: flux.DefaultInterval, Timeout: flux.DefaultTimeout,
		}
		if err := layout.Complete("", "GitRepository/"+name); err != nil {
			return nil, err
		}
		objects = append(objects, layout.Objects()...)
	}
	data, err := node.Encode(objects...)
	return append([]byte(preface), data...), err
}

func application(name string, from origin, overlay string) *node.Node {
	plugin := node.Map(node.S("name", "fission-krm"))
	if overlay != "" {
		node.Append(plugin, node.Map(node.S("name", "overlay"), node.S("string", overlay)), "parameters")
	}
	return fission.New("argoproj.io/v1alpha1", "Application", "argocd", name, node.Map(
		node.S("project", "default"),
		node.F("source", node.Map(
			node.S("repoURL", from.url), node.S("targetRevision", from.branch), node.S("path", from.path),
			node.F("plugin", plugin))),
		node.F("destination", node.Map(node.S("server", "https://kubernetes.default.svc"),
			node.S("namespace", "default"))),
		node.F("syncPolicy", node.Map(
			node.F("automated", node.Map(node.F("prune", node.Bool(true)))),
			node.F("retry", node.Map(node.F("limit", node.Int(5)), node.F("refresh", node.Bool(true)))))),
	)).Node
}

package kustomize

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"sync"

	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/openapi"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/render/config"
)

// schemaInUse guards kustomize's OpenAPI schema, which is a global variable that every build may set.
var schemaInUse sync.Mutex

// run has kustomize build the view's kustomization in dir.
func (b *build) run(dir string, order krusty.ReorderOption) (objects []fission.Object, err error) {
	schemaInUse.Lock()
	defer schemaInUse.Unlock()
	if b.hasSchema {
		openapi.ResetOpenAPI() // or what an earlier build has parsed would be mixed in
		defer openapi.ResetOpenAPI()
	}
	defer func() { // kustomize panics on some malformed objects
		if p := recover(); p != nil {
			err = fmt.Errorf("kustomize failed on %s: %v; check its resources and patches", b.Root.Display(dir), p)
		}
	}()
	options := krusty.MakeDefaultOptions()
	// As in Flux's own build, a kustomization may name a file outside its directory. The view keeps it in the root.
	options.Reorder, options.LoadRestrictions = order, types.LoadRestrictionsNone
	options.PluginConfig.HelmConfig = types.HelmConfig{Enabled: b.EnableHelm, Command: "helm"}
	resources, err := krusty.MakeKustomizer(options).Run(b.view, dir)
	if err := cmp.Or(b.ctx.Err(), b.view.err); err != nil {
		return nil, err
	}
	if err != nil && b.hasRemote {
		err = fmt.Errorf("%w\nA remote base is built by kustomize alone; if it lists a %s, make it a Git submodule",
			err, config.Kind)
	}
	if err != nil {
		return nil, errors.New(strings.ReplaceAll(err.Error(), b.Root.Base()+string(filepath.Separator), ""))
	}
	for _, r := range resources.Resources() {
		objects = append(objects, fission.Object{Node: r.YNode()})
	}
	return objects, nil
}

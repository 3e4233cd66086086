package diff

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/fission-krm/fission-krm/internal/delivery/publish"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/render"
	"github.com/fission-krm/fission-krm/internal/render/config"
	"github.com/fission-krm/fission-krm/internal/render/fold"
	"github.com/fission-krm/fission-krm/internal/render/kustomize/kustomization"
	"github.com/fission-krm/fission-krm/internal/support/node"
	"github.com/fission-krm/fission-krm/internal/support/text"
)

const maxManifests = 512 << 20

// Load returns the release in an output directory, a file of manifests, a Flux
// artifact, or a project, which it renders with opts.
func Load(ctx context.Context, from string, opts render.Options) (Side, error) {
	files, err := readManifests(ctx, from)
	if err != nil {
		return Side{}, err
	}
	var side Side
	documents := 0
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if name != from && !strings.HasSuffix(name, ".yaml") && !strings.HasSuffix(name, ".yml") {
			continue
		}
		docs, err := node.Parse(files[name])
		if err != nil {
			return Side{}, fmt.Errorf("%s: %w", name, err)
		}
		for _, doc := range docs {
			documents++
			if node.Text(doc, "metadata", "name") != "" {
				side.Objects = append(side.Objects, fission.Object{Node: doc})
			}
		}
	}
	switch {
	case files == nil, slices.ContainsFunc(side.Objects, func(o fission.Object) bool { return config.Is(o.Node) }):
		return renderSide(ctx, from, opts)
	case documents > 0 && len(side.Objects) == 0:
		return Side{}, fmt.Errorf("%s holds no release; "+
			"give manifests, a project, or the directory that `render -o` wrote", from)
	}
	side.Objects, err = fold.Unfold(side.Objects)
	return side, err
}

// readManifests returns nil for what has to be rendered.
func readManifests(ctx context.Context, from string) (map[string][]byte, error) {
	if strings.HasPrefix(from, "oci://") {
		ref, err := publish.ParseArtifact(from)
		if err != nil {
			return nil, err
		}
		return publish.Pull(ctx, ref)
	}
	if slices.Contains(kustomization.FileNames(), filepath.Base(from)) {
		return render.ReadDir(filepath.Dir(from)), nil
	}
	if info, err := os.Stat(from); errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s: no such file or directory; for a commit write git:%[1]s, and for an overlay "+
			"overlay:%[1]s", from)
	} else if err != nil || info.IsDir() {
		return render.ReadDir(from), nil
	}
	file, err := os.Open(from) // it may be a pipe
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxManifests+1))
	if len(data) > maxManifests {
		return nil, fmt.Errorf("%s is over the limit of %s; give the directory that `render -o` wrote", from,
			text.Size(maxManifests))
	}
	return map[string][]byte{from: data}, err
}

package krm

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/render/kustomize/kustomization"
	"github.com/fission-krm/fission-krm/internal/render/pipeline"
	"github.com/fission-krm/fission-krm/internal/render/secrets"
	"github.com/fission-krm/fission-krm/internal/render/source"
	"github.com/fission-krm/fission-krm/internal/support/atomicfile"
	"github.com/fission-krm/fission-krm/internal/support/node"
	"github.com/fission-krm/fission-krm/internal/support/text"
)

const embeddedKind = "FissionEmbeddedSource"

// EmbeddedPath returns the absolute path of the file that holds g's embedded sources.
func EmbeddedPath(g *pipeline.Generator) string {
	return filepath.Join(g.Config.BaseDir(), g.Config.Metadata.Name+".embedded.yaml")
}

// Embed returns the content of that file: a local-config object with a copy of
// every file that g reads, for a container that kpt runs without mounts.
func Embed(ctx context.Context, g *pipeline.Generator) ([]byte, error) {
	snapshot, err := g.Snapshot(ctx)
	if err != nil {
		return nil, err
	}
	private := slices.DeleteFunc(snapshot.Ignored, func(name string) bool {
		return !slices.Contains(snapshot.EnvFiles, name) && !secrets.LooksSecret(name, snapshot.Files[name])
	})
	if len(private) > 0 {
		//nolint:staticcheck // A name.
		return nil, fmt.Errorf("Git ignores %s, and a copy would go into a file that is made to be committed; "+
			"move the secret values to a Secret and use secretKeyRef, or take the file out of .gitignore",
			text.List(private))
	}
	spec := node.Map(node.Optional("base", snapshot.Base))
	for _, name := range slices.Sorted(maps.Keys(snapshot.Files)) {
		field, value := "files", readable(snapshot.Files[name])
		if value == nil {
			field, value = "binaryFiles", node.String(base64.StdEncoding.EncodeToString(snapshot.Files[name]))
		}
		node.Set(spec, value, field, name)
	}
	out, err := node.Encode(node.Map(
		node.S("apiVersion", fission.OurAPIVersion),
		node.S("kind", embeddedKind),
		node.F("metadata", node.Map(node.S("name", g.Config.Metadata.Name),
			node.F("annotations", node.Map(node.S(kustomization.LocalConfig, "true"))))),
		node.F("spec", spec),
	))
	if len(out) > source.MaxTextSize {
		return nil, fmt.Errorf("the sources come to more than the %s that can be embedded; run the function with exec",
			text.Size(source.MaxTextSize))
	}
	return append([]byte(source.GeneratedHeader+" Run `fission-krm embed` after each edit of the source.\n"), out...),
		err
}

// readable returns data as a block of text for reviewers to read, or nil if YAML would not give the same bytes back.
func readable(data []byte) *yaml.Node {
	if !text.IsText(data) || bytes.HasSuffix(data, []byte("\n\n")) { // hosts trim the end of a document
		return nil
	}
	block := node.String(string(data))
	if bytes.ContainsRune(data, '\n') {
		block.Style = yaml.LiteralStyle
	}
	encoded, err := node.Encode(node.Map(node.F("files", node.Map(node.F("file", block)))))
	docs, _ := node.Parse(encoded)
	if err != nil || len(docs) != 1 ||
		node.Text(docs[0], "files", "file") != string(data) {
		return nil
	}
	return block
}

func decodeEmbedded(doc *yaml.Node) (source.Snapshot, error) {
	s := source.Snapshot{Base: node.Text(doc, "spec", "base"), Files: map[string][]byte{}}
	for name, content := range node.Entries(doc, "spec", "files") {
		s.Files[name.Value] = []byte(content.Value)
	}
	for name, content := range node.Entries(doc, "spec", "binaryFiles") {
		var err error
		if s.Files[name.Value], err = base64.StdEncoding.DecodeString(content.Value); err != nil {
			return s, fmt.Errorf("the copy of %s is damaged; run `fission-krm embed`", name.Value)
		}
	}
	return s, nil
}

// CheckEmbedded fails if g has embedded sources that differ from those on disk.
func CheckEmbedded(ctx context.Context, g *pipeline.Generator) error {
	p := EmbeddedPath(g)
	data, err := g.Root.Fork().ReadFile(p)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	current, err := g.Snapshot(ctx)
	if err != nil {
		return err
	}
	maxValues := node.MaxValues
	for _, content := range current.Files { // its punctuation is only text here
		maxValues += node.EstimateValues(content)
	}
	docs, err := node.ParseWithin(data, maxValues)
	if err != nil || len(docs) != 1 {
		return fmt.Errorf("%s is damaged; run `fission-krm embed`", g.Root.Display(p))
	}
	embedded, err := decodeEmbedded(docs[0])
	if err != nil {
		return fmt.Errorf("%s: %w", g.Root.Display(p), err)
	}
	var stale []string
	for _, name := range slices.Concat(slices.Collect(maps.Keys(current.Files)),
		slices.Collect(maps.Keys(embedded.Files))) {
		now, exists := current.Files[name]
		then, existed := embedded.Files[name]
		if exists != existed || !bytes.Equal(now, then) {
			stale = append(stale, name)
		}
	}
	slices.Sort(stale)
	if len(stale) > 0 {
		return fmt.Errorf("%s is stale (%s); run `fission-krm embed`", g.Root.Display(p),
			text.List(slices.Compact(stale)))
	}
	return nil
}

// RequireEmbedded fails if a generator's embedded sources are missing or stale.
func RequireEmbedded(ctx context.Context, g *pipeline.Generator) error {
	if _, err := os.Stat(EmbeddedPath(g)); errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s does not exist; run `fission-krm embed`", g.Root.Display(EmbeddedPath(g)))
	}
	return CheckEmbedded(ctx, g)
}

// WriteEmbedded writes a generator's embedded sources.
func WriteEmbedded(ctx context.Context, g *pipeline.Generator) error {
	path := EmbeddedPath(g)
	old, err := g.Root.Fork().ReadFile(path) // which follows no link out of the root
	if !errors.Is(err, fs.ErrNotExist) && !bytes.HasPrefix(text.ToUTF8(old), []byte(source.GeneratedHeader)) {
		return fmt.Errorf("%s was not written by fission-krm; move it away", g.Root.Display(path))
	}
	data, err := Embed(ctx, g)
	if err != nil {
		return err
	}
	return atomicfile.Write(path, data)
}

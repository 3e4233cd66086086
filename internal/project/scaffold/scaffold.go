// Package scaffold writes a new project. It never overwrites a file.
package scaffold

import (
	"bytes"
	"cmp"
	"context"
	"embed"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/tools/txtar"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/fission/deployer"
	"github.com/fission-krm/fission-krm/internal/project/promote"
	"github.com/fission-krm/fission-krm/internal/render"
	"github.com/fission-krm/fission-krm/internal/render/config"
	"github.com/fission-krm/fission-krm/internal/render/kustomize/kustomization"
	"github.com/fission-krm/fission-krm/internal/render/pipeline"
	"github.com/fission-krm/fission-krm/internal/render/source"
	"github.com/fission-krm/fission-krm/internal/render/specs"
	"github.com/fission-krm/fission-krm/internal/support/text"
)

// Each template is a txtar archive. Files of one name in several of them are joined.
//
//go:embed templates
var templates embed.FS

// Languages returns those that there is a first function for.
func Languages() []string { return []string{"python", "node", "go"} }

// Project says what to write. Only Dir is needed.
type Project struct {
	Dir, Name, Language string
	// Deployer is one of Deployers. Without it, a new project gets a kustomization for each overlay.
	Deployer string
}

// Kept is a file that was there already, with what to add to it by hand.
type Kept struct{ Name, Advice string }

// Write creates the project, and returns the names of its files. If one that it needs is taken, it writes nothing.
func (p Project) Write(ctx context.Context) (written []string, kept []Kept, err error) {
	generators, _ := render.Generators(filepath.Join(p.Dir,
		render.ConfigNames()[0])) // without one, it is a new project
	if len(generators) == 1 && (p.Deployer == string(deployer.Flux) || p.Deployer == string(deployer.ArgoCD)) {
		written, err = p.addDeployer(ctx, generators[0].Config)
		return written, nil, err
	}
	files, err := p.files(ctx)
	if err != nil {
		return nil, nil, err
	}
	exists := func(name string) bool {
		_, err := os.Lstat(filepath.Join(p.Dir, name))
		return err == nil
	}
	if exists(".gitattributes") {
		kept = append(kept, Kept{
			".gitattributes", "add `* text=auto eol=lf`, so that every checkout gives the same hashes",
		})
		delete(files, ".gitattributes")
	}
	if i := slices.IndexFunc(kustomization.FileNames(), exists); i >= 0 {
		kept = append(kept, Kept{kustomization.FileNames()[i],
			"list fission.yaml under generators, as docs/kustomize.md in fission-krm shows"})
	}
	names := slices.Sorted(maps.Keys(files))
	taken := slices.DeleteFunc(slices.Concat(names, render.ConfigNames()[1:]), func(name string) bool {
		return !exists(name)
	})
	if len(taken) > 0 {
		return nil, nil, fmt.Errorf("%s already has %s, and init overwrites nothing; run it in another directory",
			p.Dir, text.List(taken))
	}
	for i, name := range names {
		if err := create(filepath.Join(p.Dir, name), files[name]); err != nil {
			for _, done := range names[:i] {
				err = errors.Join(err, os.Remove(filepath.Join(p.Dir, done)))
			}
			return nil, nil, err
		}
	}
	return names, kept, nil
}

func create(path string, data []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	if err = errors.Join(err, f.Close()); err != nil {
		_ = os.Remove(path)
	}
	return err
}

func (p Project) files(ctx context.Context) (map[string][]byte, error) {
	abs, err := filepath.Abs(p.Dir)
	if err != nil {
		return nil, err
	}
	specsDir, candidates := specs.Find(abs), specs.Candidates(abs)
	_, notATop := os.Lstat(filepath.Join(abs, ".git"))
	switch {
	case specsDir == "." && notATop != nil:
		return nil, fmt.Errorf("%s is a spec directory; run init in the directory above it", p.Dir)
	case len(candidates) > 1 && p.Language == "":
		return nil, fmt.Errorf("%s has several spec directories (%s); "+
			"rename the one to start from to specs, run init, "+
			"and make the others overlays. For a new project beside them, pass --language", p.Dir,
			text.List(candidates))
	}
	const longest = fission.MaxName - len("-prod") // it starts the name of the lock
	name := text.Label(filepath.Base(abs))
	parts := []string{"common", cmp.Or(p.Language, "python"), "overlays"}
	hasSpecs := specsDir != "" && p.Language == ""
	if hasSpecs {
		root, err := source.NewRoot(abs)
		if err != nil {
			return nil, err
		}
		// The same name that `render` gives the specs alone, so that what it has deployed stays this generator's.
		if own := specs.Name(root, filepath.Join(root.Base(), specsDir)); own != specs.Unnamed {
			name = own
		}
		parts = []string{"common", "specs"}
	}
	switch {
	case p.Deployer == "kpt":
		parts = append(parts, "kpt")
	case p.Deployer == "" && !hasSpecs:
		parts = append(parts, "kustomize")
	}
	name = cmp.Or(p.Name, name, "functions")
	if !hasSpecs {
		name = strings.TrimRight(name[:min(len(name), longest)], "-")
	}
	files, err := fill(parts, name, specsDir)
	if err != nil {
		return nil, err
	}
	overlays := []string{""}
	if !hasSpecs {
		overlays, err = overlayNames(), addLock(ctx, files)
	}
	if err == nil && p.Deployer != "" && p.Deployer != "kpt" {
		files[p.Deployer+".yaml"], err = p.deployerFile(ctx, name, overlays)
	}
	return files, err
}

func overlayNames() []string { return []string{"dev", "prod"} }

// fill returns the files of some templates.
func fill(parts []string, name, specsDir string) (map[string][]byte, error) {
	why := `{"$comment": "Your editor completes and checks fission.yaml with this. Renew it with: fission-krm schema",`
	files := map[string][]byte{"fission.schema.json": []byte(strings.Replace(config.Schema(), "{", why, 1))}
	if slices.Contains(parts, "kustomize") {
		files["components/fission-krm/fission-references.yaml"] = fission.KustomizeConfig()
	}
	for _, part := range parts {
		data, err := templates.ReadFile("templates/" + part + ".txtar")
		if err != nil {
			return nil, err
		}
		if specsDir != "specs" {
			data = bytes.Replace(data, []byte("dir: specs\n"), fmt.Appendf(nil, "dir: %q\n", specsDir), 1)
		}
		for _, f := range txtar.Parse(bytes.ReplaceAll(data, []byte("NAME"), []byte(name))).Files {
			if !strings.Contains(f.Name, "OVERLAY") {
				files[f.Name] = append(files[f.Name], f.Data...)
				continue
			}
			for _, overlay := range overlayNames() {
				data := bytes.ReplaceAll(f.Data, []byte("OVERLAY"), []byte(overlay))
				files[strings.ReplaceAll(f.Name, "OVERLAY", overlay)] = data
			}
		}
	}
	return files, nil
}

// addLock promotes the first function, so that prod renders from the start.
func addLock(ctx context.Context, files map[string][]byte) error {
	root := source.NewMemoryRoot(source.Snapshot{Files: files})
	configs, err := config.Load(root, filepath.Join(root.Base(), "fission.yaml"))
	if err != nil {
		return err
	}
	promotion, err := promote.Plan(ctx, &pipeline.Generator{Config: configs[0], Root: root},
		promote.Options{From: "dev", To: "prod", Force: true})
	if err == nil {
		files[root.Display(promotion.Path)] = promotion.Content
	}
	return err
}

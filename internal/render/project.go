package render

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/render/config"
	"github.com/fission-krm/fission-krm/internal/render/git"
	"github.com/fission-krm/fission-krm/internal/render/kustomize/kustomization"
	"github.com/fission-krm/fission-krm/internal/render/pipeline"
	"github.com/fission-krm/fission-krm/internal/render/source"
	"github.com/fission-krm/fission-krm/internal/render/specs"
	"github.com/fission-krm/fission-krm/internal/support/node"
	"github.com/fission-krm/fission-krm/internal/support/text"
)

// project is what a path on the command line stands for.
type project struct {
	root *source.Root
	// file is the absolute path of a config or of a kustomization. If there is neither, specsDir is set.
	file, specsDir  string
	isKustomization bool
	// isNamed means that the path is that of the file, and not of its directory.
	isNamed bool
	// workDir is where Fission's CLI would run, for specs that have no config.
	workDir string
}

// ConfigNames returns the names under which a config is found in a directory.
func ConfigNames() []string { return config.FileNames() }

// open finds the project at path. Without a boundary, it takes one from the environment.
func open(path, boundary string, useKustomization bool) (project, error) {
	info, err := os.Stat(path)
	if err != nil {
		return project{},
			fmt.Errorf("%s: %w; give a config file, or a directory with a kustomization, a fission.yaml or specs/",
				path, errors.Unwrap(err))
	}
	dir, names := path, ConfigNames()
	if useKustomization {
		names = append(kustomization.FileNames(), names...)
	}
	if !info.IsDir() {
		dir, names = filepath.Dir(path), []string{filepath.Base(path)}
	}
	root, err := openRoot(boundary, dir)
	if err != nil {
		return project{}, err
	}
	for _, name := range names {
		file := filepath.Join(root.Base(), name)
		if err := root.CheckNotLacking(file); err != nil {
			return project{}, err
		}
		if exists(file) {
			return project{root: root, file: file, isKustomization: slices.Contains(kustomization.FileNames(), name),
				isNamed: !info.IsDir()}, nil
		}
	}
	if specsDir := specs.Find(root.Base()); specsDir != "" {
		p := project{root: root, specsDir: filepath.Join(root.Base(), specsDir), workDir: root.Base()}
		if specsDir == "." && boundary == "" { // the path is what Fission's CLI takes as --specdir
			p.workDir = workDirAbove(root)
		}
		return p, nil
	}
	return project{}, notFound(path, root, useKustomization)
}

// workDirAbove returns the working directory if that is in the root and holds its base, and otherwise the base.
func workDirAbove(root *source.Root) string {
	dir, err := os.Getwd()
	if err == nil {
		dir, _, err = root.Fork().Resolve(dir)
	}
	if err != nil || !git.Within(dir, root.Base()) {
		return root.Base()
	}
	return dir
}

// notFound says which of the projects below a directory could be meant.
func notFound(path string, root *source.Root, useKustomization bool) error {
	lacks := "fission.yaml or specs/"
	if useKustomization {
		lacks = "kustomization, " + lacks
	}
	below := specs.Candidates(root.Base())
	for _, pattern := range []string{"*/", "*/*/", "*/*/*/"} {
		matches, _ := root.Glob(root.Base(), pattern+"fission.{yaml,yml,json}") // the advice can do without
		for _, m := range matches {
			below = append(below, root.Display(filepath.Dir(m.Path)))
		}
	}
	for i, dir := range below {
		below[i] = filepath.Join(path, dir)
	}
	if len(below) > 0 {
		return noProject(fmt.Sprintf("%s has no %s; pass the path of one of the projects below it: %s", path, lacks,
			text.List(below)))
	}
	return noProject(fmt.Sprintf("%s has no %s; `fission-krm init` starts a project", path, lacks))
}

// ErrNoProject matches the error for a directory that holds no project.
var ErrNoProject = errors.New("no project")

type noProject string

func (e noProject) Error() string      { return string(e) }
func (noProject) Is(target error) bool { return target == ErrNoProject }

func openRoot(boundary, dir string) (*source.Root, error) {
	if boundary == "" {
		return source.NewRoot(dir)
	}
	return source.OpenRoot(boundary, dir)
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// Generators returns the generators of the config file at path, or of the fission.yaml in that directory.
func Generators(path string) ([]*pipeline.Generator, error) {
	p, err := open(path, "", false)
	if err != nil {
		return nil, err
	}
	return p.generators()
}

func (p project) generators() ([]*pipeline.Generator, error) {
	configs, err := p.configs()
	generators := make([]*pipeline.Generator, len(configs))
	for i, c := range configs {
		generators[i] = &pipeline.Generator{Config: c, Root: p.root.Fork()}
	}
	return generators, err
}

func (p project) configs() ([]*config.Config, error) {
	if p.file != "" {
		return config.Load(p.root, p.file)
	}
	specsDir, _ := filepath.Rel(p.workDir, p.specsDir) // both are absolute
	c, err := config.Decode(p.root, node.Map(
		node.S("apiVersion", fission.OurAPIVersion), node.S("kind", config.Kind),
		node.F("metadata", node.Map(node.S("name", specs.Name(p.root, p.specsDir)))),
		node.F("spec", node.Map(node.F("specs", node.Map(node.S("dir", specsDir))))),
	), config.Origin{Dir: p.workDir})
	if err != nil {
		return nil, err
	}
	return []*config.Config{c}, nil
}

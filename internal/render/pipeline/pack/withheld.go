package pack

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/fission-krm/fission-krm/internal/render/config"
	"github.com/fission-krm/fission-krm/internal/render/kustomize/kustomization"
	"github.com/fission-krm/fission-krm/internal/render/source"
	"github.com/fission-krm/fission-krm/internal/support/node"
)

// settingsFiles knows the files that the project reads as variables or secrets, in any overlay. None of them ships.
type settingsFiles struct {
	root *source.Root
	// probe reads what the render itself does not depend on.
	probe *source.Root

	mu sync.Mutex
	// reasons says what each file is, by its real path.
	reasons  map[string]string
	searched map[string]bool
	above    map[string]bool
}

func newSettingsFiles(root *source.Root, c *config.Config, read []config.Path) *settingsFiles {
	f := &settingsFiles{root: root, probe: root.Fork(), reasons: map[string]string{}, searched: map[string]bool{},
		above: map[string]bool{}}
	dirs := []string{root.Base()}
	if c != nil {
		read = slices.Concat(read, c.EnvFiles())
		dirs = append(dirs, c.BaseDir())
		for _, base := range c.Bases() {
			dirs = append(dirs, filepath.Dir(base.Path))
		}
	}
	for _, file := range read {
		f.addEnvFile(file.BaseDir(), file.Text, cmp.Or(file.Position().String(), "the config"))
	}
	for _, dir := range slices.Compact(dirs) {
		f.search(dir)
		for _, pattern := range []string{"overlays/*/", "../overlays/*/"} {
			overlays, _ := f.probe.Glob(dir, pattern) // one that cannot be read is not this render's
			for _, overlay := range overlays {
				f.search(overlay.Path)
			}
		}
	}
	return f
}

// why returns what a file is read as, or "". A kustomization reads below its own directory, so those above count.
func (f *settingsFiles) why(file string) string {
	f.mu.Lock()
	defer f.mu.Unlock()
	for dir := filepath.Dir(file); !f.above[dir]; dir = filepath.Dir(dir) {
		f.above[dir] = true
		f.search(dir)
	}
	return f.reasons[file]
}

func (f *settingsFiles) add(path, reason string) {
	target, _, err := f.probe.Resolve(path)
	if err == nil && f.reasons[target] == "" {
		f.reasons[target] = reason
	}
}

func (f *settingsFiles) addEnvFile(dir, name, where string) {
	reason := "read as an envFile (" + where + ")"
	f.add(f.probe.Join(dir, name), reason)
	if strings.Contains(name, config.PreviewPlaceholder) {
		matches, _ := f.probe.Glob(dir, strings.ReplaceAll(name, config.PreviewPlaceholder, "*"))
		for _, match := range matches {
			f.add(match.Path, reason)
		}
	}
}

// search reads the kustomization and the config in a directory.
func (f *settingsFiles) search(dir string) {
	if f.searched[dir] {
		return
	}
	f.searched[dir] = true
	for _, name := range slices.Concat(kustomization.FileNames(), config.FileNames()) {
		if f.root.Has(dir, name) {
			f.searchFile(dir, filepath.Join(dir, name))
		}
	}
}

func (f *settingsFiles) searchFile(dir, path string) {
	data, _ := f.probe.ReadFile(path) // whatever needs the file reports what is wrong with it
	isKustomization := slices.Contains(kustomization.FileNames(), filepath.Base(path))
	docs, _ := node.Parse(data)
	for _, doc := range docs {
		for _, file := range kustomization.SettingsFiles(doc) {
			f.add(filepath.Join(dir, file.Path), "read by a "+file.Generator+" ("+f.root.Display(path)+")")
		}
		if config.Is(doc) {
			f.searchConfig(dir, path, doc)
		}
	}
	if !isKustomization {
		return
	}
	plugins := kustomization.Plugins(f.probe, dir)
	for i, entry := range append(plugins, kustomization.Entries(f.probe, dir, "resources", "bases", "components")...) {
		target, info, err := f.probe.Resolve(filepath.Join(dir, entry))
		switch {
		case err != nil:
		case info.IsDir():
			f.search(target)
		case i < len(plugins) && !slices.Contains(kustomization.FileNames(), filepath.Base(target)):
			f.searchFile(dir, target)
		}
	}
}

// searchConfig is for another config than the one that runs, such as an overlay directory's.
func (f *settingsFiles) searchConfig(dir, path string, n *node.Node) {
	if name := node.Text(n, "envFile"); name != "" {
		f.addEnvFile(dir, strings.ReplaceAll(name, `\`, "/"), f.root.Display(path))
	}
	for _, child := range n.Content {
		f.searchConfig(dir, path, child)
	}
}

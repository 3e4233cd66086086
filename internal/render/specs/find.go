package specs

import (
	"bytes"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/fission-krm/fission-krm/internal/render/source"
	"github.com/fission-krm/fission-krm/internal/support/text"
)

// Find returns the spec directory of a project in dir, relative to dir, or "" if it has none or several.
func Find(dir string) string {
	if found := Candidates(dir); len(found) == 1 {
		return found[0]
	}
	return ""
}

// Beside is Find for a directory that has a config or a kustomization. It looks no further down, where
// other projects may be, and takes no specs/ that has nothing of Fission's.
func Beside(dir string) string {
	if holdsSpecs(filepath.Join(dir, "specs"), anyKind()) {
		return "specs"
	}
	if found := candidatesBelow(dir, ".", 1); len(found) == 1 {
		return found[0]
	}
	return ""
}

// Candidates returns "specs" if dir has that directory, or else "." if it is a spec directory
// itself, or else the nearest spec directories below it. They are slash-separated.
func Candidates(dir string) (found []string) {
	info, err := os.Stat(filepath.Join(dir, "specs"))
	if err == nil && info.IsDir() {
		return []string{"specs"}
	}
	if holdsSpecs(dir, ownKind()) {
		return []string{"."}
	}
	const deepest = 3
	for depth := 1; depth <= deepest && len(found) == 0; depth++ {
		found = candidatesBelow(dir, ".", depth)
	}
	return found
}

// candidatesBelow returns the spec directories at a depth below rel, other than those of a project with a config.
func candidatesBelow(top, rel string, depth int) (found []string) {
	entries, _ := os.ReadDir(filepath.Join(top, rel))
	isOtherProject := rel != "." && slices.ContainsFunc(entries, func(e fs.DirEntry) bool {
		return strings.TrimSuffix(e.Name(), filepath.Ext(e.Name())) == "fission" && !e.IsDir()
	})
	for _, e := range entries {
		below := path.Join(rel, e.Name())
		switch {
		case isOtherProject || !e.IsDir() || e.Name()[0] == '.' || e.Name() == "node_modules":
		case depth > 1:
			found = append(found, candidatesBelow(top, below, depth-1)...)
		case holdsSpecs(filepath.Join(top, below), ownKind()):
			found = append(found, below)
		}
	}
	return found
}

var (
	// ownKind matches a kind that only Fission's CLI has, since other manifests may be Fission's too.
	ownKind = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`(?m)\bkind"?: *["']?(ArchiveUploadSpec\b|DeploymentConfig\s+name:)`)
	})
	anyKind = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(ownKind().String() + `|\bapiVersion"?: *["']?fission\.io/`)
	})
)

func holdsSpecs(dir string, kind *regexp.Regexp) bool {
	entries, _ := os.ReadDir(dir)
	return slices.ContainsFunc(entries, func(e fs.DirEntry) bool {
		ext := filepath.Ext(e.Name())
		if e.Name() == deploymentConfigFile || ext != ".yaml" && ext != ".yml" {
			return e.Name() == deploymentConfigFile
		}
		info, err := e.Info()
		if err != nil || !info.Mode().IsRegular() || info.Size() > 1<<20 {
			return false
		}
		data, _ := os.ReadFile(filepath.Join(dir, e.Name()))
		return !bytes.HasPrefix(data, []byte(source.GeneratedHeader)) && kind.Match(text.ToUTF8(data))
	})
}

package dependencies

import (
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/fission-krm/fission-krm/internal/render/git"
	"github.com/fission-krm/fission-krm/internal/render/source"
	"github.com/fission-krm/fission-krm/internal/support/text"
)

// search follows what one of an archive's manifests names, and what that names in turn.
type search struct {
	archive
	manifest *source.Entry
	missing  []addition
	problems []error
	visited  map[string]bool
	// rewritten has the new content of files, by their paths in the archive.
	rewritten map[string]string
}

func (a archive) follow(name string, from func(*search, place)) error {
	manifest := a.Entry(name)
	if manifest == nil || manifest.Origin == "" || manifest.Member != "" {
		return nil
	}
	s := &search{archive: a, manifest: manifest, visited: map[string]bool{}, rewritten: map[string]string{}}
	from(s, place{name, manifest.Origin})
	if len(s.missing) > 0 {
		var names []string
		for _, add := range s.missing {
			names = append(names, a.disk.Display(add.from))
		}
		s.problems = append(s.problems, fmt.Errorf("%s needs %s, which the builder would not find in the archive; "+
			"%s. %s", a.Describe(manifest), text.List(names), adviseAdding(manifest.Filter, s.missing),
			adviseAllowing(manifest.Filter, manifest.InPart)))
	}
	switch {
	case len(s.problems) > 0 && manifest.Filter.Allows(manifest.InPart+unchecked, false): // it ships as it is
		return nil
	case len(s.problems) > 0:
		return errors.Join(s.problems...)
	}
	part := manifest.Filter // Put may move the entries
	for file, content := range s.rewritten {
		a.Put(file, content, part)
	}
	return nil
}

// content returns a file as the archive has it, or would have it. It is nil if it has been asked for before.
func (s *search) content(file place) []byte {
	if s.visited[file.inArchive] {
		return nil
	}
	s.visited[file.inArchive] = true
	if s.has(file.inArchive) {
		return text.ToUTF8(s.Content(file.inArchive))
	}
	return s.read(file.onDisk)
}

// find returns where the archive has what a path names from a directory, or where it is advised to have it. isMoved
// means that the path does not lead there.
func (s *search) find(dir place, rel string) (_ place, isMoved bool) {
	named := dir.join(rel)
	if filepath.IsLocal(named.inArchive) && s.has(named.inArchive) {
		return named, false
	}
	if shipped := s.shippedAs(named.onDisk, localDir); shipped != "" {
		return place{shipped, named.onDisk}, true
	}
	_, _, err := s.disk.Resolve(named.onDisk)
	isForABuildToMake := filepath.IsLocal(named.inArchive) && err != nil
	if isForABuildToMake || s.use == BuiltByOwnCommand && s.shippedAs(named.onDisk, "") != "" {
		return named, false
	}
	return s.advise(named.onDisk), false
}

// checkAbsolute refuses an absolute path into the project. It leaves any other, since a builder's image may have it.
func (s *search) checkAbsolute(written string) {
	dir, absolute := filepath.Dir(s.manifest.Origin), filepath.Clean(filepath.FromSlash(written))
	if !filepath.IsAbs(absolute) {
		return
	}
	if _, _, err := s.disk.Resolve(absolute); err == nil { // which it does only inside the root
		s.problems = append(s.problems, fmt.Errorf("%s names %s, which only this machine has; write its relative "+
			"path, which is %s", s.Describe(s.manifest), written, relative(dir, absolute)))
	}
}

// shippedAs returns the path of a file or directory in the archive, if that is below a directory.
func (s *search) shippedAs(onDisk, below string) string {
	for _, e := range s.Below(below) {
		if e.Origin == onDisk {
			return e.Path
		}
		if e.Origin != "" && git.Within(onDisk, e.Origin) {
			if dir, isWhole := strings.CutSuffix(e.Path, "/"+relative(onDisk, e.Origin)); isWhole {
				return dir
			}
		}
	}
	return ""
}

// advise notes that the archive lacks a file or directory. It goes where it lies in the project, below localDir.
func (s *search) advise(onDisk string) place {
	for _, add := range s.missing {
		if git.Within(add.from, onDisk) {
			return place{add.to, add.from}.join(relative(add.from, onDisk))
		}
	}
	names := strings.Split(relative(s.manifest.Filter.ConfigDir, onDisk), "/")
	names = slices.DeleteFunc(names, func(name string) bool { return name == ".." || name == "." })
	if len(names) == 0 { // its own name is that of the checkout
		names = []string{"top"}
	}
	add := addition{from: onDisk, to: path.Join(localDir, path.Join(names...))}
	if _, info, err := s.disk.Resolve(onDisk); err == nil {
		add.isFile = !info.IsDir()
	} else {
		add.isFile = slices.Contains([]string{".txt", ".in", ".whl", ".gz", ".tgz", ".zip"}, filepath.Ext(onDisk))
	}
	if !add.isFile && s.disk.Has(onDisk, "node_modules") {
		add.exclude = []string{"node_modules/"}
	}
	s.missing = append(s.missing, add)
	return place{add.to, onDisk}
}

// localManifests returns the files of a name that are at the top of the parts below localDir.
func (s *search) localManifests(name string) (found []place) {
	for _, e := range s.Below(localDir) {
		if e.InPart == name {
			found = append(found, place{e.Path, e.Origin})
		}
	}
	return found
}

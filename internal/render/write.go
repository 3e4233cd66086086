package render

import (
	"bytes"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"

	"github.com/gofrs/flock"

	"github.com/fission-krm/fission-krm/internal/support/atomicfile"
)

// unfinishedStage takes the place of each kustomization while files change. Whatever builds it fails, and says why.
const unfinishedStage = outputHeader + "resources: [render-was-interrupted-so-run-it-again]\n"

// WriteDir makes dir hold files, and returns what it changed. It touches only files that it wrote.
// Every new file is written in full before any takes its name, so a failure, such as a full disk, leaves
// the directory as it was. After a kill, each stage is one whole release, or else refuses to be built.
func WriteDir(dir string, files map[string][]byte) ([]Change, error) {
	unlock, err := lockOutput(dir)
	if err != nil {
		return nil, err
	}
	defer unlock()
	for _, stage := range append(outputDirs(), ".") {
		atomicfile.RemoveLeftovers(filepath.Join(dir, stage))
	}
	changes, err := Compare(dir, files)
	if err != nil || len(changes) == 0 {
		return nil, err
	}
	var closing, content, opening []atomicfile.Pending
	defer func() {
		for _, p := range slices.Concat(closing, content, opening) {
			p.Discard()
		}
	}()
	prepare := func(list *[]atomicfile.Pending, name string, data []byte) {
		if err == nil {
			var p atomicfile.Pending
			p, err = atomicfile.Prepare(filepath.Join(dir, name), bytes.NewReader(data))
			*list = append(*list, p)
		}
	}
	var removals, closed []string
	for _, c := range changes {
		isStage := path.Base(c.Path) == kustomizationFile
		switch {
		case files[c.Path] == nil && isStage:
			prepare(&closing, c.Path, []byte(unfinishedStage))
			closed = append(closed, c.Path)
		case files[c.Path] == nil:
			removals = append(removals, c.Path)
		case !isStage:
			prepare(&content, c.Path, files[c.Path])
		}
	}
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if path.Base(name) == kustomizationFile {
			prepare(&closing, name, []byte(unfinishedStage))
			prepare(&opening, name, files[name])
		}
	}
	if err == nil {
		err = commit(slices.Concat(closing, content))
	}
	for _, name := range append(removals, closed...) {
		if err == nil {
			err = os.Remove(filepath.Join(dir, name))
			// Flux takes an empty directory for an empty stage, and prunes it all. This fails while any file is left.
			_ = os.Remove(filepath.Join(dir, path.Dir(name)))
		}
	}
	if err == nil {
		err = commit(opening)
	}
	if err != nil {
		return nil, err
	}
	return changes, nil
}

func commit(files []atomicfile.Pending) error {
	for _, p := range files {
		if err := p.Commit(); err != nil {
			return err
		}
	}
	return nil
}

// lockOutput keeps two processes from writing one directory. The lock ends with its process, however that ends.
func lockOutput(dir string) (unlock func(), err error) {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return nil, err
	}
	lock := flock.New(dir, flock.SetFlag(os.O_RDONLY))
	locked, err := lock.TryLock()
	if err == nil && !locked {
		return nil, fmt.Errorf("another `render -o` is writing %s; run again when it has ended", dir)
	}
	// An error means that directories cannot be locked here, as on Windows.
	return func() { _ = lock.Close() }, nil
}

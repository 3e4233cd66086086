// Package atomicfile writes files so that a failure or a kill leaves the old content, never half of the new.
package atomicfile

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

const tempPrefix = ".fission-krm-"

// RemoveLeftovers removes what a killed writer has left in dir. No other writer may be at work there.
func RemoveLeftovers(dir string) {
	entries, _ := os.ReadDir(dir) // one that is not there has none
	for _, e := range entries {
		if strings.HasPrefix(e.Name(), tempPrefix) && strings.HasSuffix(e.Name(), "~") {
			_ = os.Remove(filepath.Join(dir, e.Name()))
		}
	}
}

// Pending is a file that is written, but not yet under its name.
type Pending struct{ temp, path string }

// Prepare writes content beside path, making directories as needed. A file that is there keeps its mode.
func Prepare(path string, content io.Reader) (Pending, error) {
	// The name is one that archives leave out, should a kill leave it behind.
	p := Pending{filepath.Join(filepath.Dir(path), tempPrefix+rand.Text()+"~"), path}
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return p, writeError(path, err)
	}
	f, err := os.OpenFile(p.temp, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return p, writeError(path, err)
	}
	old, statErr := os.Stat(path)
	if statErr == nil && old.Mode().IsRegular() {
		err = f.Chmod(old.Mode().Perm())
	}
	if err == nil {
		_, err = io.Copy(f, content)
	}
	if closeErr := f.Close(); err == nil {
		err = closeErr
	}
	if err != nil {
		p.Discard()
	}
	return p, writeError(path, err)
}

// Commit puts the file under its name.
func (p Pending) Commit() error {
	err := os.Rename(p.temp, p.path)
	if err != nil {
		p.Discard()
	}
	return writeError(p.path, err)
}

// Discard removes the file, unless it is committed.
func (p Pending) Discard() { _ = os.Remove(p.temp) }

// Write replaces the file at path, or the one that it is a link to.
func Write(path string, data []byte) error {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	p, err := Prepare(path, bytes.NewReader(data))
	if err != nil {
		return err
	}
	return p.Commit()
}

func writeError(path string, err error) error {
	if err == nil {
		return nil
	}
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok { // which names the temporary file
		err = pathErr.Err
	}
	return fmt.Errorf("writing %s: %w", path, err)
}

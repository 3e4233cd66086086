// Package watch tells when a file that a render has read is saved.
package watch

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/fsnotify/fsnotify"
)

// settleTime is how long no file must change before a save counts as complete.
const settleTime = 60 * time.Millisecond

// Files is those that the last render has read. It watches their directories, since many editors save by renaming.
type Files struct {
	watcher *fsnotify.Watcher

	mu sync.Mutex
	// read has those of the render that is under way, and known those that count.
	read, known map[string]bool
	err         error
}

// New returns an empty set.
func New() (*Files, error) {
	watcher, err := fsnotify.NewBufferedWatcher(1024)
	return &Files{watcher: watcher, known: map[string]bool{}}, err
}

// Close ends the watch.
func (f *Files) Close() error { return f.watcher.Close() }

// Begin is called before each render.
func (f *Files) Begin() { f.read, f.err = map[string]bool{}, nil }

// Add is called with each file or directory just as it is read, so that no save is missed.
func (f *Files) Add(path string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.read[path] {
		return
	}
	f.read[path] = true
	dirs := []string{filepath.Dir(path)}
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		dirs = append(dirs, path)
	}
	for _, dir := range dirs {
		if err := f.watcher.Add(dir); err != nil && !errors.Is(err, os.ErrNotExist) {
			f.err = fmt.Errorf("watching %s: %w; raise the system's limit on watches, or exclude files", dir, err)
		}
	}
}

// End is called after each render. One that has failed may have stopped early, so the earlier files still count.
func (f *Files) End(hasSucceeded bool) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if hasSucceeded {
		clear(f.known)
	}
	maps.Copy(f.known, f.read)
	return f.err
}

// IsEmpty reports whether there is nothing to watch.
func (f *Files) IsEmpty() bool { return len(f.known) == 0 }

// Wait returns when one of the files has changed or a new one has appeared beside them, or when the context ends.
func (f *Files) Wait(ctx context.Context) error {
	var settled <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-settled:
			return nil
		case err := <-f.watcher.Errors:
			if errors.Is(err, fsnotify.ErrEventOverflow) { // something has changed
				return nil
			}
			return fmt.Errorf("watching files: %w", err)
		case event := <-f.watcher.Events:
			if f.known[event.Name] || event.Has(fsnotify.Create) {
				settled = time.After(settleTime)
			}
		}
	}
}

package promote

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"

	"github.com/fission-krm/fission-krm/internal/render/config"
	"github.com/fission-krm/fission-krm/internal/render/pipeline"
	"github.com/fission-krm/fission-krm/internal/render/source"
	"github.com/fission-krm/fission-krm/internal/support/atomicfile"
	"github.com/fission-krm/fission-krm/internal/support/text"
)

// Locks returns the absolute paths of a config's locks.
func Locks(g *pipeline.Generator) (paths []string) {
	for _, overlay := range g.Config.Spec.Overlays {
		if overlay.Lock.Text != "" {
			paths = append(paths, overlay.Lock.Abs(g.Root))
		}
	}
	return paths
}

// WriteLock writes a promotion's lock, unless the file is the same already. It fails if the file has changed
// since the promotion read it.
func WriteLock(ctx context.Context, root *source.Root, p *Promotion) (changed bool, _ error) {
	root = root.Fork()
	dir, _, err := root.Resolve(p.Path)
	for up := p.Path; errors.Is(err, fs.ErrNotExist); { // what does exist of the path must be inside the root
		up = filepath.Dir(up)
		dir, _, err = root.Resolve(up)
		dir = filepath.Join(dir, p.Path[len(up):])
	}
	if err != nil {
		return false, err
	}
	unlock, err := lockDirectory(ctx, filepath.Dir(dir))
	if err != nil {
		return false, err
	}
	defer unlock()
	old, err := root.ReadFile(p.Path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return false, err
	}
	isAsItWas := bytes.Equal(old, p.Replaces)
	if decoded, err := text.Decode(old); err == nil {
		old = decoded
	}
	switch {
	case bytes.Equal(old, p.Content):
		return false, nil
	case !isAsItWas:
		return false, fmt.Errorf("%s has changed since this promote read it, so it was not written; run this again",
			root.Display(p.Path))
	case len(old) > 0 && !config.WasLock(old):
		return false, fmt.Errorf("%s is not a lock; move it away, or give the overlay another `lock`",
			root.Display(p.Path))
	}
	return true, atomicfile.Write(p.Path, p.Content)
}

// lockDirectory waits until no other process of ours writes in dir.
func lockDirectory(ctx context.Context, dir string) (unlock func(), _ error) {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return nil, err
	}
	lock := flock.New(dir, flock.SetFlag(os.O_RDONLY))
	_, _ = lock.TryLockContext(ctx, 10*time.Millisecond) // not every system can lock a directory; Windows cannot
	return func() { _ = lock.Close() }, ctx.Err()
}

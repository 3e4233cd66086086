package source

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/fission-krm/fission-krm/internal/render/git"
	"github.com/fission-krm/fission-krm/internal/support/text"
)

// Root is the directory tree that may be read. Set its fields and call Enclose
// first; after that it is safe for concurrent use. It sees each directory and
// file as it was when first read, so a new render needs a new Root.
type Root struct {
	// Explain makes trees record every path they leave out, with the reason.
	Explain bool
	// Output, if set, is the file being written, which is never an input.
	Output fs.FileInfo
	// Lacking is for a copy of a repository that has lost some of its files. It says why, by absolute path, in words
	// that follow the path. In the place of each is an empty file, or a dangling link if it may have been a directory.
	// To read or ship one is an error, and to leave it out is not.
	Lacking map[string]string
	// OnRead, if set, is told the absolute path of each file that is read or shipped, from several goroutines.
	OnRead func(path string)

	git   *git.Finder // nil if the files are not on disk
	store store
	base  string // messages give paths relative to it
	dir   string // the boundary; empty until Enclose if nothing else sets one
	why   string // how dir was chosen

	mu        sync.Mutex
	listings  map[string]func() ([]fs.DirEntry, error)
	blobs     map[string]*blob
	links     map[string]link
	cached    atomic.Int64 // bytes held for files that several trees share
	missed    atomic.Bool
	recording *recording
}

// OpenRoot returns the root for a project in dir that can read nothing outside the directory boundary.
func OpenRoot(boundary, dir string) (*Root, error) {
	top, err := realDir(boundary)
	if err != nil {
		return nil, fmt.Errorf("the root %s: %w", filepath.ToSlash(boundary), cause(err))
	}
	r, err := openRoot(dir, func(string) (string, string, error) { return top, givenRoot, nil })
	if err == nil && !within(top, r.base) {
		return nil, fmt.Errorf("%s leads outside the root; name a path inside it", filepath.ToSlash(dir))
	}
	return r, err
}

// These roots are copies, around which there is nothing to ask Git about. The environment cannot move the first.
const (
	givenRoot     = "the repository"
	argoRoot      = "the Argo CD checkout"
	containerRoot = "the container's " + ContainerDir
)

func openRoot(dir string, boundaryOf func(dir string) (boundary, why string, err error)) (*Root, error) {
	base, err := realDir(dir)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", filepath.ToSlash(dir), cause(err))
	}
	boundary, why, err := boundaryOf(base)
	r := newRoot(&disk{boundary: boundary}, base)
	r.dir, r.why, r.git = boundary, why, &git.Finder{IsLitter: isLitter}
	if why == givenRoot || why == argoRoot || why == containerRoot {
		r.git.Ceiling = boundary
	}
	return r, err
}

func newRoot(s store, base string) *Root {
	return &Root{store: s, base: base, listings: map[string]func() ([]fs.DirEntry, error){}, blobs: map[string]*blob{},
		links: map[string]link{}}
}

func realDir(dir string) (string, error) {
	abs, err := filepath.Abs(dir)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(abs)
}

// Base returns the directory that the root was made for, absolute and free of links.
func (r *Root) Base() string { return r.base }

// Fork returns a root with the same boundary, if one is set, and the same
// settings, for another config of the same render.
func (r *Root) Fork() *Root {
	fork := newRoot(r.store, r.base)
	fork.Explain, fork.Output, fork.dir, fork.why = r.Explain, r.Output, r.dir, r.why
	fork.git, fork.Lacking, fork.OnRead = r.git, r.Lacking, r.OnRead
	return fork
}

// Enclose sets the boundary to the common ancestor of the given absolute
// paths, unless there is one already.
func (r *Root) Enclose(paths []string) {
	if r.dir != "" || len(paths) == 0 {
		return
	}
	r.dir, r.why = paths[0], "the common ancestor of the config's paths"
	for _, p := range paths {
		for !within(r.dir, p) && r.dir != filepath.Dir(r.dir) {
			r.dir = filepath.Dir(r.dir)
		}
	}
	r.store = &disk{boundary: r.dir}
}

func within(dir, p string) bool { return git.Within(dir, p) }

// Join returns the absolute path for one that a config in dir gives. A leading
// slash means the root.
func (r *Root) Join(dir, name string) string {
	if strings.HasPrefix(name, "/") && r.dir != "" {
		dir = r.dir
	}
	return filepath.Join(dir, filepath.FromSlash(name))
}

// Display words an absolute path for a message.
func (r *Root) Display(p string) string {
	if rel, err := filepath.Rel(r.base, p); err == nil {
		p = rel
	}
	return filepath.ToSlash(p)
}

// Resolve follows the links in the absolute path p, and fails if p does not
// exist or leads out of the root.
func (r *Root) Resolve(p string) (string, fs.FileInfo, error) {
	target, err := r.store.realPath(p)
	if err != nil {
		r.missed.Store(true)
	}
	if r.dir != "" && (err == nil && !within(r.dir, target) || err != nil && !within(r.dir, p)) {
		fix := "move what it needs inside"
		if r.why != givenRoot {
			fix += ", or set FISSION_KRM_ROOT to a directory that holds both"
		}
		return "", nil, fmt.Errorf("%s leads outside the root (%s); %s", r.Display(p), r.why, fix)
	}
	if err != nil {
		return "", nil, r.unresolved(p, err)
	}
	info, err := r.store.stat(target)
	if err != nil {
		return "", nil, r.pathError(p, err)
	}
	if err := r.refuseGapAt(target, info.IsDir()); err != nil {
		return "", nil, err
	}
	return target, info, nil
}

// Missed reports whether files have been looked for where there are none.
func (r *Root) Missed() bool { return r.missed.Load() }

func (r *Root) unresolved(p string, err error) error {
	for up := p; len(r.Lacking) > 0 && up != filepath.Dir(up); up = filepath.Dir(up) {
		if err := r.refuseLacking(up); err != nil {
			return err
		}
	}
	target, isLink := r.store.readLink(p)
	wanted := p
	if isLink && !filepath.IsAbs(target) {
		wanted = filepath.Join(filepath.Dir(p), target)
	}
	if err := r.refuseMissingGap(wanted); err != nil {
		return err
	}
	switch {
	case isLink && errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("%s is a dangling link to %s; repair, remove or exclude it", r.Display(p),
			filepath.ToSlash(target))
	case isLink && !errors.Is(err, fs.ErrPermission):
		return r.loopError(p)
	case errors.Is(err, fs.ErrNotExist):
		return missingError{r.Display(p) + " does not exist" + r.missingHint(p)}
	}
	return r.pathError(p, err)
}

func (r *Root) refuseLacking(p string) error {
	if why, isLacking := r.Lacking[p]; isLacking {
		return fmt.Errorf("%s %s", r.Display(p), why)
	}
	return nil
}

func (r *Root) missingHint(p string) string {
	rest, ok := strings.CutPrefix(p, r.dir)
	if ok && r.dir != "" && within(r.dir, rest) {
		return "; a leading slash means the root (" + r.why + "), so give a relative path"
	}
	var siblings []string
	entries, _ := r.store.readDir(filepath.Dir(p))
	for _, e := range entries {
		siblings = append(siblings, e.Name())
	}
	if name, ok := text.NewChoices(siblings).Nearest(filepath.Base(p)); ok {
		return fmt.Sprintf("; did you mean %q?", name)
	}
	return "; create it, or correct the path"
}

// missingError is fs.ErrNotExist in better words.
type missingError struct{ message string }

func (e missingError) Error() string        { return e.message }
func (e missingError) Is(target error) bool { return target == fs.ErrNotExist }

func (r *Root) loopError(p string) error {
	return fmt.Errorf("%s is a link loop; remove or exclude it", r.Display(p))
}

// pathError rewords err without the absolute path that the OS puts in it.
func (r *Root) pathError(p string, err error) error {
	if errors.Is(err, fs.ErrPermission) {
		return fmt.Errorf("%s: %w; make it readable for this user, or exclude it", r.Display(p), cause(err))
	}
	return fmt.Errorf("%s: %w", r.Display(p), cause(err))
}

func cause(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}

// ReadFile returns the content of the regular file at the absolute path p.
func (r *Root) ReadFile(p string) ([]byte, error) {
	b, err := r.file(p)
	if err != nil {
		return nil, err
	}
	if b.size > MaxTextSize {
		return nil, fmt.Errorf("%s is %s, over the limit of %s; split it", r.Display(p), text.Size(b.size),
			text.Size(MaxTextSize))
	}
	data := make([]byte, b.size)
	if err := b.readInto(data); err != nil {
		return nil, r.pathError(p, err)
	}
	r.record(p, asText)
	return data, nil
}

// file returns the blob of the regular file at p.
func (r *Root) file(p string) (*blob, error) {
	target, info, err := r.Resolve(p)
	switch {
	case err != nil:
		return nil, err
	case info.IsDir():
		return nil, fmt.Errorf("%s is a directory; name a file", r.Display(p))
	case !info.Mode().IsRegular():
		return nil, r.irregularError(p, info.Mode())
	}
	return r.blob(target, info), r.refuseLacking(target)
}

func (r *Root) irregularError(p string, mode fs.FileMode) error {
	kind := "a device or other special file"
	switch mode.Type() {
	case fs.ModeNamedPipe:
		kind = "a named pipe (FIFO)"
	case fs.ModeSocket:
		kind = "a socket"
	}
	return fmt.Errorf("%s is %s, not a regular file; remove or exclude it", r.Display(p), kind)
}

// blob returns the one blob of a file, which is as info describes it unless it was seen before.
func (r *Root) blob(target string, info fs.FileInfo) *blob {
	r.mu.Lock()
	defer r.mu.Unlock()
	b := r.blobs[target]
	if b == nil {
		b = &blob{store: r.store, path: target, size: info.Size(), modTime: info.ModTime().UnixNano()}
		r.blobs[target] = b
	}
	return b
}

// List returns the entries of the real directory dir, sorted by name.
func (r *Root) List(dir string) ([]fs.DirEntry, error) {
	r.mu.Lock()
	listing := r.listings[dir]
	if listing == nil {
		listing = sync.OnceValues(func() ([]fs.DirEntry, error) { return r.store.readDir(dir) })
		r.listings[dir] = listing
	}
	r.mu.Unlock()
	return listing()
}

// Holds reports whether an absolute path is inside the root.
func (r *Root) Holds(p string) bool { return within(r.dir, p) }

// Has reports whether the real directory dir is inside the root, and has an entry of that name.
func (r *Root) Has(dir, name string) bool {
	if !within(r.dir, dir) {
		return false
	}
	entries, _ := r.List(dir)
	_, found := findEntry(entries, name)
	return found
}

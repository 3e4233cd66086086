package source

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"runtime"
	"slices"
	"strconv"
	"sync"

	"github.com/fission-krm/fission-krm/internal/support/parallel"
)

// File describes one file of an archive.
type File struct {
	// Path is slash-separated.
	Path   string
	Mode   fs.FileMode
	Size   int64
	SHA256 [sha256.Size]byte
	CRC32  uint32
}

// Manifest is what Scan learns of a tree.
type Manifest struct {
	// Hash is the content hash; see the package comment.
	Hash string
	// Raw means that the one file is delivered as it is.
	Raw   bool
	Files []File
	// Omitted is filled if the Root has Explain set.
	Omitted  []Omission
	Warnings []string
}

// Content is a file while it is being scanned. It is valid only during the call it is passed to.
type Content struct {
	File
	// Index is below Tree.Len, and rises with the path.
	Index int
	// Shared means that another tree has this file too, so work on it is worth keeping.
	Shared bool

	// Entry says where the file is from. Unlike the rest, it stays valid.
	Entry *Entry
	// Head is the whole file if IsHeld, and otherwise its start.
	Head []byte

	tree *Tree
	ctx  context.Context
	// isOurs marks a config, a lock or output of ours, which is left out.
	isOurs bool
}

// IsHeld reports whether the file is small enough to be in memory.
func (c *Content) IsHeld() bool { return c.Size <= maxHeldFile }

// WriteTo writes the file's bytes to w. A large file is read again for it, and
// is an error if it has changed.
func (c *Content) WriteTo(w io.Writer) (int64, error) {
	if c.IsHeld() {
		n, err := w.Write(c.Head)
		return int64(n), err
	}
	var written int64
	var crc uint32
	var writeErr error
	e := c.Entry
	err := e.blob.stream(func(piece []byte) error {
		crc = crc32.Update(crc, crc32.IEEETable, piece)
		var n int
		n, writeErr = w.Write(piece)
		written += int64(n)
		return errors.Join(writeErr, c.ctx.Err())
	})
	if writeErr != nil {
		return written, writeErr
	}
	if err == nil && crc != c.CRC32 {
		err = ErrChanged
	}
	return written, c.tree.readError(e, err)
}

func (t *Tree) readError(e *Entry, err error) error {
	switch {
	case err == nil:
		return nil
	case e.Member != "":
		return fmt.Errorf("%s: %w; build the zip again", t.Describe(e), cause(err))
	}
	return t.root.pathError(e.Origin, err)
}

// Visitor receives the files of a scan. Either function may be nil.
type Visitor struct {
	// Parallel is called first, from several goroutines.
	Parallel func(*Content) error
	// Ordered is called next, for one file at a time in path order.
	Ordered func(*Content) error
}

// And returns a visitor that calls v, and then next.
func (v Visitor) And(next Visitor) Visitor {
	both := func(first, second func(*Content) error) func(*Content) error {
		return func(c *Content) (err error) {
			if first != nil {
				err = first(c)
			}
			if second != nil && err == nil {
				err = second(c)
			}
			return err
		}
	}
	return Visitor{both(v.Parallel, next.Parallel), both(v.Ordered, next.Ordered)}
}

// A batch is read by one goroutine, and ends at whichever limit comes first.
const (
	batchBytes = 512 << 10
	batchFiles = 256
	maxReaders = 8
)

type batch struct {
	start, end int
	buffer     *[]byte
	contents   []Content
	err        error
	done       chan struct{}
}

var buffers = sync.Pool{New: func() any { return new([]byte) }}

// Scan reads each file once, on all cores and in bounded memory, and passes it
// to v.
func (t *Tree) Scan(ctx context.Context, v Visitor) (*Manifest, error) {
	batches := t.batches()
	ahead := min(runtime.GOMAXPROCS(0), maxReaders) + 2
	var readers sync.WaitGroup
	defer readers.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	m := &Manifest{Raw: t.raw, Files: make([]File, 0, len(t.entries)), Omitted: slices.Clone(t.omitted),
		Warnings: slices.Clone(t.warnings)}
	started := 0
	for i, b := range batches {
		for ; started < min(i+ahead, len(batches)); started++ {
			if next := batches[started]; len(batches) == 1 {
				t.readBatch(ctx, next, v)
			} else {
				readers.Go(func() { t.readBatch(ctx, next, v) })
			}
		}
		<-b.done
		if b.err != nil {
			return nil, b.err
		}
		for j := range b.contents {
			if err := t.take(&b.contents[j], m, v); err != nil {
				return nil, err
			}
		}
		buffers.Put(b.buffer)
		b.buffer, b.contents = nil, nil
	}
	if len(m.Files) == 0 {
		return nil, errNoFiles
	}
	m.Hash = contentHash(m.Files, m.Raw)
	return m, nil
}

// take notes a file in the manifest, and passes it on.
func (t *Tree) take(c *Content, m *Manifest, v Visitor) error {
	if c.isOurs {
		if t.root.Explain {
			m.Omitted = append(m.Omitted, Omission{c.Path, "a fission-krm config, lock or output"})
		}
		return nil
	}
	m.Files = append(m.Files, c.File)
	if c.Entry.Origin != "" && c.Entry.Member == "" {
		t.root.record(c.Entry.Origin, asArchived)
	}
	if v.Ordered == nil {
		return nil
	}
	return v.Ordered(c)
}

func (t *Tree) batches() (batches []*batch) {
	var size int64
	start := 0
	for i, e := range t.entries {
		size += e.blob.size
		if size >= batchBytes || i+1-start == batchFiles || i+1 == len(t.entries) {
			batches = append(batches, &batch{start: start, end: i + 1, done: make(chan struct{})})
			start, size = i+1, 0
		}
	}
	return batches
}

func (t *Tree) readBatch(ctx context.Context, b *batch, v Visitor) {
	b.err = parallel.Protect(func() error { return t.read(ctx, b, v) })
	close(b.done)
}

func (t *Tree) read(ctx context.Context, b *batch, v Visitor) error {
	entries := t.entries[b.start:b.end]
	var need int64
	for _, e := range entries {
		need += e.blob.heldSize()
	}
	b.buffer, _ = buffers.Get().(*[]byte)
	if int64(cap(*b.buffer)) < need {
		*b.buffer = make([]byte, need+need/4)
	}
	free := *b.buffer
	b.contents = make([]Content, len(entries))
	for i := range entries {
		if err := ctx.Err(); err != nil {
			return err
		}
		c, e := &b.contents[i], &entries[i]
		*c = Content{Index: b.start + i, Entry: e, Head: free[:e.blob.heldSize()], tree: t, ctx: ctx}
		free = free[len(c.Head):]
		err := t.load(c)
		if err == nil && v.Parallel != nil && !c.isOurs {
			err = v.Parallel(c)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (b *blob) heldSize() int64 {
	if b.size > maxHeldFile {
		return 0
	}
	return b.size
}

func (t *Tree) load(c *Content) error {
	e := c.Entry
	var d digest
	var err error
	c.Shared = e.blob.loadShared(&t.root.cached, c.ctx.Err)
	if c.Shared {
		d, err = e.blob.digest, e.blob.err
	} else {
		d, err = e.blob.load(c.Head, c.ctx.Err)
	}
	c.File, c.Head = File{Path: e.Path, Mode: 0o644, Size: e.blob.size, SHA256: d.sha256, CRC32: d.crc32}, d.head
	if e.executable || isProgram(c.Head) {
		c.Mode = 0o755
	}
	c.isOurs = !t.raw && !e.Filter.IsOfBuild &&
		(isManifestName(e.Path) && isOurs(c.Head) || isWrittenByInit(e.Path, c.Head) || isPublished(c.File))
	return t.readError(e, err)
}

func contentHash(files []File, raw bool) string {
	if raw {
		return finishHash(fmt.Appendf(nil, "fission-krm content v1 raw\n%x\n", files[0].SHA256))
	}
	listing := append(make([]byte, 0, 128*len(files)), "fission-krm content v1 zip\n"...)
	for _, f := range files {
		listing = append(strconv.AppendUint(listing, uint64(f.Mode), 8), ' ')
		listing = append(hex.AppendEncode(listing, f.SHA256[:]), ' ')
		listing = append(strconv.AppendInt(listing, int64(len(f.Path)), 10), ' ')
		listing = append(append(listing, f.Path...), '\n')
	}
	return finishHash(listing)
}

// ExternalHash returns the content hash of an archive that was made elsewhere.
// identity is whatever pins it, such as its checksum.
func ExternalHash(identity string) string {
	return finishHash([]byte("fission-krm content v1 external\n" + identity + "\n"))
}

func finishHash(listing []byte) string {
	return fmt.Sprintf("v1:%x", sha256.Sum256(listing))
}

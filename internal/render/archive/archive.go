// Package archive encodes a source.Tree so that the same files always give the
// same bytes. Users store checksums of these bytes, so the formats never change.
//
// # Zip
//
// One entry for each file, in byte order of its path; none for directories.
// Each has the time 1980-01-01 00:00:00, Unix mode 0644 or 0755, the UTF-8
// flag, and its sizes and CRC in its header. There are no comments, and no
// extra fields but what Zip64 needs. A literal deflates each file that gets
// smaller by it, with a pinned encoder. A zip for a URL stores every file, so
// that its checksum depends on no compressor.
//
// A raw tree is not zipped: either form is the file itself.
//
// # Image
//
// An OCI image manifest with one uncompressed tar layer. The tar has an entry
// for each directory and file, owned by root and dated 1970-01-01.
package archive

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"os"

	"github.com/fission-krm/fission-krm/internal/render/source"
	"github.com/fission-krm/fission-krm/internal/support/parallel"
)

// Format is an encoding that is published rather than inlined.
type Format int

// The formats.
const (
	None Format = iota
	// Stored is an uncompressed zip, or the file of a raw tree.
	Stored
	// Layer is the tar of an OCI image.
	Layer
)

// Request says what to make of a tree.
type Request struct {
	// LiteralLimit, if not zero, asks for a literal of at most so many bytes.
	LiteralLimit int
	// Format asks for a Blob. It may be skipped if the literal fits.
	Format Format
}

// Archive is an encoded tree.
type Archive struct {
	*source.Manifest
	// Literal is nil if it was not asked for, or is over the limit.
	Literal []byte
	// Blob is nil if it was not asked for.
	Blob *Blob
}

// Builder builds archives, and compresses a file that several share only once.
// The zero value is ready, and safe for concurrent use.
type Builder struct {
	shared sharedFiles
}

// Build reads the tree once, and makes all that was asked for in that pass. It also shows each file to observer.
func (b *Builder) Build(
	ctx context.Context, tree *source.Tree, req Request, observer source.Visitor,
) (*Archive, error) {
	var visitor source.Visitor
	var lit *literal
	if req.LiteralLimit > 0 {
		lit = newLiteral(tree, req.LiteralLimit, &b.shared)
		defer lit.release()
		visitor.Parallel = lit.add
	}
	sum := &summer{Hash: sha256.New()}
	var enc encoder
	if req.Format != None && (lit == nil || !surelyFits(tree, req.LiteralLimit)) {
		enc = newEncoder(req.Format, tree, sum)
		visitor.Ordered = enc.add
	}
	manifest, err := tree.Scan(ctx, observer.And(visitor))
	if err != nil {
		return nil, err
	}
	a := &Archive{Manifest: manifest}
	if lit != nil {
		if a.Literal, err = lit.bytes(); err != nil {
			return nil, err
		}
	}
	if enc != nil {
		if err := enc.close(); err != nil {
			return nil, err
		}
		a.Blob = &Blob{SHA256: sum.hex(), Size: sum.size, format: req.Format, tree: tree}
	}
	return a, nil
}

// encoder writes files, in order, as one stream.
type encoder interface {
	add(*source.Content) error
	close() error
}

func newEncoder(format Format, tree *source.Tree, w io.Writer) encoder {
	switch {
	case format == Layer:
		return newTarEncoder(w)
	case tree.Raw():
		return rawEncoder{w}
	}
	return newZipEncoder(w)
}

type rawEncoder struct{ w io.Writer }

func (e rawEncoder) add(c *source.Content) error {
	_, err := c.WriteTo(e.w)
	return err
}

func (rawEncoder) close() error { return nil }

type summer struct {
	hash.Hash
	size int64
}

func (s *summer) Write(p []byte) (int, error) {
	s.size += int64(len(p))
	return s.Hash.Write(p)
}

func (s *summer) hex() string { return hex.EncodeToString(s.Sum(nil)) }

// Blob is an archive that is known by its checksum. Its bytes are never held;
// Open encodes them again.
type Blob struct {
	// SHA256 is in lower-case hex.
	SHA256 string
	Size   int64

	format Format
	tree   *source.Tree
	// file, if set, holds the bytes.
	file string
}

// FileBlob returns a blob that is in a file already, as after a download.
func FileBlob(path string) (*Blob, error) {
	sum := sha256.New()
	size, err := copyFile(sum, path)
	return &Blob{SHA256: hex.EncodeToString(sum.Sum(nil)), Size: size, file: path}, err
}

func copyFile(w io.Writer, path string) (int64, error) {
	f, err := os.Open(path)
	if err != nil {
		return 0, err
	}
	defer f.Close()
	return io.Copy(w, f)
}

func (b *Blob) encode(ctx context.Context, w io.Writer) error {
	if b.file != "" {
		_, err := copyFile(w, b.file)
		return err
	}
	enc := newEncoder(b.format, b.tree, w)
	if _, err := b.tree.Scan(ctx, source.Visitor{Ordered: enc.add}); err != nil {
		return err
	}
	return enc.close()
}

// ErrChanged means that the files no longer give the bytes that were hashed.
var ErrChanged = errors.New("the source changed after it was hashed; run again")

// Open streams the blob. The last byte comes only once the checksum has been
// verified, so a receiver that knows the size never completes a wrong archive.
func (b *Blob) Open(ctx context.Context) io.ReadCloser {
	r, w := io.Pipe()
	go func() { w.CloseWithError(parallel.Protect(func() error { return b.write(ctx, w) })) }()
	return r
}

func (b *Blob) write(ctx context.Context, w io.Writer) error {
	out := &withheld{w: w, free: b.Size - 1}
	sum := &summer{Hash: sha256.New()}
	err := b.encode(ctx, io.MultiWriter(sum, out))
	switch {
	case errors.Is(err, source.ErrChanged):
		return fmt.Errorf("%w: %w", ErrChanged, err)
	case err != nil:
		return err
	case sum.hex() != b.SHA256:
		return ErrChanged
	}
	_, err = w.Write(out.last)
	return err
}

// withheld passes on the first free bytes, and keeps the one after them.
type withheld struct {
	w    io.Writer
	free int64
	last []byte
}

func (h *withheld) Write(p []byte) (int, error) {
	n := max(0, min(h.free, int64(len(p))))
	h.last = append(h.last, p[n:]...)
	if len(h.last) > 1 {
		return 0, ErrChanged
	}
	h.free -= n
	if n == 0 {
		return len(p), nil
	}
	_, err := h.w.Write(p[:n])
	return len(p), err
}

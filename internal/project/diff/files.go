package diff

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"slices"

	"github.com/aymanbagabas/go-udiff"
	"github.com/klauspost/compress/zip"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/render/config"
	"github.com/fission-krm/fission-krm/internal/render/secrets"
	"github.com/fission-krm/fission-krm/internal/render/source"
	"github.com/fission-krm/fission-krm/internal/support/node"
	"github.com/fission-krm/fission-krm/internal/support/text"
)

const (
	// maxArchive bounds an archive that is opened to compare its files.
	maxArchive = 256 << 20
	// maxText bounds a file that is compared line by line.
	maxText = 512 << 10
	// rawName stands for the name of an archive that is one file, which Fission does not keep.
	rawName = "(the file)"
)

// File is a changed file of a Package.
type File struct {
	Path string `json:"path"`
	// Effect is add, remove or update.
	Effect Effect `json:"effect"`
	// Note says what a Patch cannot, such as a new mode.
	Note string `json:"note,omitempty"`
	// Patch is in unified format, without the two header lines.
	Patch string `json:"patch,omitempty"`
}

func sameContent(a, b fission.Object) bool {
	hashA, hashB := a.Annotation(fission.AnnotationContentHash), b.Annotation(fission.AnnotationContentHash)
	if hashA != "" && hashB != "" {
		return hashA == hashB
	}
	return node.Canonical(a.Archive(a.Role())) == node.Canonical(b.Archive(b.Role()))
}

type content struct {
	sum        [sha256.Size]byte
	size       int64
	executable bool
	secret     bool
	// text is nil if the file is binary or large.
	text *string
}

type tree map[string]content

func (c comparison) explainFiles(ctx context.Context, change *Change, before, after fission.Object) {
	oldFiles, oldErr := c.open(ctx, before)
	newFiles, newErr := c.open(ctx, after)
	for _, err := range []error{oldErr, newErr} {
		if err != nil {
			change.Reasons = append(change.Reasons, "the files cannot be compared: "+err.Error())
			return
		}
	}
	for _, path := range slices.Concat(c.old.findings(before).Secrets, c.new.findings(after).Secrets) {
		for _, files := range []tree{oldFiles, newFiles} {
			for _, name := range []string{path, rawName} {
				if file, isThere := files[name]; isThere {
					file.secret = true
					files[name] = file
				}
			}
		}
	}
	all := maps.Clone(oldFiles)
	maps.Copy(all, newFiles)
	for _, path := range slices.Sorted(maps.Keys(all)) {
		if f, changed := compareFile(path, oldFiles, newFiles); changed {
			change.Files = append(change.Files, f)
		}
	}
}

func compareFile(path string, oldFiles, newFiles tree) (File, bool) {
	before, existed := oldFiles[path]
	after, exists := newFiles[path]
	f := File{Path: path, Effect: Update}
	switch {
	case !existed:
		f.Effect, before.text = Add, new("")
	case !exists:
		f.Effect, after.text = Remove, new("")
	case before.executable != after.executable:
		f.Note = map[bool]string{true: "now executable", false: "no longer executable"}[after.executable]
	}
	switch {
	case before.sum == after.sum:
		return f, f.Note != ""
	case before.secret || after.secret: // a report is made to be posted
		f.Note = "a secret, so not shown"
	case !exists && !secrets.IsCodeOrProse(path): // it may be going because it should never have shipped
	case before.text == nil || after.text == nil:
		f.Note = fmt.Sprintf("binary or large, from %s to %s", text.Size(before.size), text.Size(after.size))
	default:
		const header = len("--- a\n+++ b\n")
		patch := udiff.Unified("a", "b", *before.text, *after.text)
		f.Patch = patch[min(header, len(patch)):]
	}
	return f, true
}

func (c comparison) open(ctx context.Context, pkg fission.Object) (tree, error) {
	remote, isRemote := pkg.Remote()
	if !isRemote {
		data, err := base64.StdEncoding.DecodeString(node.Text(pkg.Archive(pkg.Role()), "literal"))
		if err != nil {
			return nil, err
		}
		return readZip(data)
	}
	read := readZip
	if remote.Image != "" {
		read = readTar
	}
	var data []byte
	err := errors.New("an archive is remote; pass --download to fetch it")
	for _, side := range []*release{c.old, c.new} {
		for _, p := range side.Packages {
			if p.Delivery == config.Literal || p.Reference != remote.URL+remote.Image {
				continue
			}
			if p.Blob.Size > maxArchive {
				return nil, fmt.Errorf("an archive is over %s", text.Size(maxArchive))
			}
			data, err = io.ReadAll(p.Blob.Open(ctx))
		}
	}
	if data == nil && c.download != nil {
		data, err = c.download(ctx, remote, maxArchive)
	}
	if err != nil {
		return nil, err
	}
	return read(data)
}

// add reads one file. budget is how many more bytes the archive may unpack to.
func (t tree) add(path string, mode fs.FileMode, r io.Reader, budget *int64) error {
	var head bytes.Buffer
	sum := sha256.New()
	size, err := io.Copy(io.MultiWriter(sum, &head), io.LimitReader(r, maxText))
	if err != nil {
		return err
	}
	rest, err := io.Copy(sum, io.LimitReader(r, *budget))
	*budget -= size + rest
	if *budget < 0 {
		return fmt.Errorf("an archive unpacks to more than %s", text.Size(maxArchive))
	}
	c := content{size: size + rest, executable: mode&0o111 != 0, secret: secrets.LooksSecret(path, head.Bytes())}
	sum.Sum(c.sum[:0])
	if rest == 0 && text.IsText(head.Bytes()) {
		c.text = new(head.String())
	}
	t[path] = c
	return err
}

func readZip(data []byte) (tree, error) {
	files, budget := tree{}, int64(maxArchive)
	if !source.IsZip(data) {
		return files, files.add(rawName, 0, bytes.NewReader(data), &budget)
	}
	reader, err := zip.NewReader(bytes.NewReader(data), int64(len(data)))
	if err != nil {
		return nil, err
	}
	for _, f := range reader.File {
		r, err := f.Open()
		if err == nil && !f.Mode().IsDir() {
			err = errors.Join(files.add(f.Name, f.Mode(), r, &budget), r.Close())
		}
		if err != nil {
			return nil, err
		}
	}
	return files, nil
}

func readTar(data []byte) (tree, error) {
	files, budget := tree{}, int64(maxArchive)
	for r := tar.NewReader(bytes.NewReader(data)); ; {
		header, err := r.Next()
		if err == nil && header.Typeflag == tar.TypeReg {
			err = files.add(header.Name, header.FileInfo().Mode(), r, &budget)
		}
		if errors.Is(err, io.EOF) {
			return files, nil
		} else if err != nil {
			return nil, err
		}
	}
}

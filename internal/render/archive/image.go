package archive

import (
	"archive/tar"
	"bufio"
	"crypto/sha256"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/fission-krm/fission-krm/internal/render/source"
)

// ManifestMediaType is the media type of Image.Manifest.
const ManifestMediaType = "application/vnd.oci.image.manifest.v1+json"

// Image is an OCI image with one layer.
type Image struct {
	Manifest, Config []byte
	Layer            *Blob
}

// NewImage returns the image around a blob of the Layer format. Like those
// that Fission's builder makes, it names no platform, so that any node mounts it.
func NewImage(layer *Blob) *Image {
	// The JSON is spelt out because its bytes are the digest.
	config := fmt.Appendf(nil,
		`{"architecture":"","os":"","config":{},"rootfs":{"type":"layers","diff_ids":["sha256:%s"]}}`, layer.SHA256)
	manifest := fmt.Appendf(nil, `{"schemaVersion":2,"mediaType":%q,`+
		`"config":{"mediaType":"application/vnd.oci.image.config.v1+json","digest":%q,"size":%d},`+
		`"layers":[{"mediaType":"application/vnd.oci.image.layer.v1.tar","digest":"sha256:%s","size":%d}]}`,
		ManifestMediaType, digest(config), len(config), layer.SHA256, layer.Size)
	return &Image{Manifest: manifest, Config: config, Layer: layer}
}

// Digest returns the digest of the manifest, as "sha256:" and hex.
func (i *Image) Digest() string { return digest(i.Manifest) }

func digest(data []byte) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(data)) }

type tarEncoder struct {
	buffer   *bufio.Writer
	w        *tar.Writer
	previous string
}

func newTarEncoder(w io.Writer) *tarEncoder {
	buffer := bufio.NewWriterSize(w, writeBuffer)
	return &tarEncoder{buffer: buffer, w: tar.NewWriter(buffer)}
}

func (e *tarEncoder) add(c *source.Content) error {
	if strings.Contains("/"+c.Path, "/.wh.") {
		return fmt.Errorf("%s: in an OCI image a name that starts with .wh. deletes a file; "+
			"rename it, or deliver by URL", c.Path)
	}
	// Paths are sorted, so a directory is new exactly if the previous file was not in it.
	for i, char := range c.Path {
		dir := c.Path[:i+1]
		if char == '/' && !strings.HasPrefix(e.previous, dir) {
			if err := e.header(tar.TypeDir, source.File{Path: dir, Mode: 0o755}); err != nil {
				return err
			}
		}
	}
	e.previous = c.Path
	if err := e.header(tar.TypeReg, c.File); err != nil {
		return err
	}
	_, err := c.WriteTo(e.w)
	return err
}

func (e *tarEncoder) header(kind byte, f source.File) error {
	return e.w.WriteHeader(&tar.Header{
		Typeflag: kind, Name: f.Path, Mode: int64(f.Mode), Size: f.Size, ModTime: time.Unix(0, 0),
		Format: tar.FormatPAX,
	})
}

func (e *tarEncoder) close() error {
	if err := e.w.Close(); err != nil {
		return err
	}
	return e.buffer.Flush()
}

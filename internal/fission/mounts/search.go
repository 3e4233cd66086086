package mounts

import (
	"archive/zip"
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"io"
	"path"
	"regexp"
	"strings"
	"sync"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/render/archive"
	"github.com/fission-krm/fission-krm/internal/render/source"
	"github.com/fission-krm/fission-krm/internal/support/node"
)

var pathPattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^/(secrets|configs)/([^/\n]{1,80})/([a-z0-9][-a-z0-9]{0,62})`)
})

func pathsIn(data []byte) (paths []Path) {
	for _, start := range []string{"/secrets/", "/configs/"} {
		for offset := 0; ; offset++ {
			i := bytes.Index(data[offset:], []byte(start))
			if i < 0 {
				break
			}
			offset += i
			isAbsolute := offset == 0 || bytes.ContainsAny(data[offset-1:offset], "\"'` \t\n=(:,<")
			match := pathPattern().FindSubmatch(data[offset:])
			if isAbsolute && match != nil {
				paths = append(paths, Path{string(match[1]), string(match[2]), string(match[3])})
			}
		}
	}
	return paths
}

// pathsInPackage searches an inline archive, or else a blob, which is never compressed.
func pathsInPackage(ctx context.Context, pkg fission.Object, blob *archive.Blob) (paths []Path, _ error) {
	if blob != nil {
		return pathsInStream(blob.Open(ctx))
	}
	literal, _ := base64.StdEncoding.DecodeString(node.Text(pkg.Archive(pkg.Role()), "literal"))
	reader, err := zip.NewReader(bytes.NewReader(literal), int64(len(literal)))
	if err != nil {
		return pathsIn(literal), nil //nolint:nilerr // It is a single file.
	}
	for _, file := range reader.File {
		content, err := file.Open()
		if err == nil && !strings.EqualFold(path.Ext(file.Name), ".md") {
			found, _ := pathsInStream(content) // a damaged file names nothing
			paths = append(paths, found...)
		}
	}
	return paths, nil
}

func pathsInStream(content io.ReadCloser) (paths []Path, _ error) {
	defer content.Close()
	const pieceSize, longestPath, limit = 256 << 10, 256, 2 * source.MaxSize
	var piece bytes.Buffer
	for rest := io.LimitReader(content, limit); ; piece.Next(piece.Len() - longestPath) {
		_, err := io.CopyN(&piece, rest, pieceSize)
		if err != nil && !errors.Is(err, io.EOF) {
			return nil, err
		}
		paths = append(paths, pathsIn(piece.Bytes())...)
		if err != nil {
			return paths, nil
		}
	}
}

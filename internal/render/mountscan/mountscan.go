// Package mountscan searches the code of Functions for the paths of their Secrets and ConfigMaps.
package mountscan

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"io"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/klauspost/compress/zip"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/fission/mounts"
	"github.com/fission-krm/fission-krm/internal/render/archive"
	"github.com/fission-krm/fission-krm/internal/render/source"
	"github.com/fission-krm/fission-krm/internal/support/node"
)

// All returns the mounts of some objects. built has the remote archives that are at hand, by URL or image.
func All(
	ctx context.Context, objects []fission.Object, built map[string]*archive.Blob,
) (all []mounts.Mount, _ error) {
	inCode := map[fission.Object][]mounts.Path{}
	byName := map[fission.Kind]map[string]fission.Object{fission.Package: {}, fission.Environment: {}}
	for _, o := range objects {
		if index := byName[o.Kind()]; index != nil {
			index[o.Namespace()+"/"+o.Name()] = o
		}
	}
	for _, fn := range objects {
		links := mounts.LinksOf(fn)
		if len(links) == 0 {
			continue
		}
		pkg := byName[fission.Package][fn.Namespace()+"/"+node.Text(fn.Spec(), "package", "packageref", "name")]
		env := byName[fission.Environment][fn.Namespace()+"/"+node.Text(fn.Spec(), "environment", "name")]
		remote, isRemote := pkg.Remote()
		blob := built[remote.URL+remote.Image]
		if _, isKnown := inCode[pkg]; !isKnown {
			var err error
			if inCode[pkg], err = pathsInPackage(ctx, pkg, blob); err != nil {
				return nil, err
			}
		}
		named := slices.Concat(inCode[pkg], pathsIn([]byte(node.Canonical(node.Get(env.Spec(), "runtime")))))
		for _, link := range links {
			all = append(all, mounts.Mount{
				Function: fn, Link: link, IsCodeAtHand: !isRemote || blob != nil, Named: named,
			})
		}
	}
	return all, nil
}

var pathPattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^/(secrets|configs)/([^/\n]{1,80})/([a-z0-9][-a-z0-9]{0,62})`)
})

func pathsIn(data []byte) (paths []mounts.Path) {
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
				paths = append(paths, mounts.Path{
					Top: string(match[1]), Namespace: string(match[2]), Name: string(match[3]),
				})
			}
		}
	}
	return paths
}

// pathsInPackage searches an inline archive, or else a blob, which is never compressed.
func pathsInPackage(ctx context.Context, pkg fission.Object, blob *archive.Blob) (paths []mounts.Path, _ error) {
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

func pathsInStream(content io.ReadCloser) (paths []mounts.Path, _ error) {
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

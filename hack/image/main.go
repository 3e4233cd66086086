// Command image pushes a directory as our container image, with no container engine, and prints the reference with its
// digest. `make manifests` runs it.
package main

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"log"
	"os"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) != 4 {
		log.Fatal("usage: image DIRECTORY ARCHITECTURE REPOSITORY[:TAG]")
	}
	reference, err := push(os.Args[1], os.Args[2], os.Args[3])
	if err != nil {
		log.Fatal("error: ", err)
	}
	log.Print("pushed ", reference)
	fmt.Println(reference)
}

func push(dir, architecture, to string) (string, error) {
	tag, err := name.NewTag(to, name.WithDefaultTag("dev"))
	if err != nil {
		return "", err
	}
	var files bytes.Buffer
	archive := tar.NewWriter(&files)
	if err := errors.Join(archive.AddFS(os.DirFS(dir)), archive.Close()); err != nil {
		return "", err
	}
	layer, err := tarball.LayerFromOpener(func() (io.ReadCloser, error) {
		return io.NopCloser(bytes.NewReader(files.Bytes())), nil
	}, tarball.WithCompressedCaching)
	if err != nil {
		return "", err
	}
	// This is the last stage of the Dockerfile.
	base, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS: "linux", Architecture: architecture, RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{
			Env: []string{"FISSION_KRM_CONTAINER=true", "PATH=/usr/local/bin"}, WorkingDir: "/src", User: "65534:65534",
			Entrypoint: []string{"fission-krm"},
		},
	})
	if err != nil {
		return "", err
	}
	image, err := mutate.AppendLayers(base, layer)
	if err != nil {
		return "", err
	}
	if err := remote.Write(tag, image, remote.WithAuthFromKeychain(authn.DefaultKeychain)); err != nil {
		return "", fmt.Errorf("%w; credentials come from Docker's config file, which `docker login` or `crane "+
			"auth login` writes", err)
	}
	digest, err := image.Digest()
	return tag.Context().Digest(digest.String()).String(), err
}

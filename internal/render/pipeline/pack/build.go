package pack

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/render/archive"
	"github.com/fission-krm/fission-krm/internal/render/config"
	"github.com/fission-krm/fission-krm/internal/render/pipeline/model"
	"github.com/fission-krm/fission-krm/internal/render/secrets"
	"github.com/fission-krm/fission-krm/internal/render/source"
	"github.com/fission-krm/fission-krm/internal/support/node"
	"github.com/fission-krm/fission-krm/internal/support/text"
)

// Build is what a cluster has made of a source Package. Its bytes ship as they are.
type Build struct {
	// File holds it, under a name that is fit for messages.
	File string
	// IsOneFile means that Fission does not unpack it, as for a jar.
	IsOneFile bool
	// Allow is as in source.Part.
	Allow []string
}

// Deliver returns the place for a Package's build, and the field that refers to that. It fails if it holds a secret.
func (b Build) Deliver(
	ctx context.Context, pkg *model.Object, to config.Delivery, root *source.Root,
) (p model.Package, field *node.Node, err error) {
	p = model.Package{Name: pkg.Logical, Namespace: pkg.Namespace(), Role: fission.Deployment}
	p.Archive = &archive.Archive{}
	if err := b.guard(ctx); err != nil {
		return p, nil, err
	}
	if p.Blob, err = archive.FileBlob(b.File); err != nil {
		return p, nil, err
	}
	field, err = b.place(&p, to, root)
	return p, field, err
}

// SetBuild gives a source Package a build in place of its source. Its name then follows from the build's checksum.
func SetBuild(pkg *model.Object, checksum string, recipe model.Recipe, field *node.Node) {
	node.Delete(pkg.Spec(), string(fission.Source))
	pkg.SetAnnotation(fission.AnnotationBuiltFrom, pkg.Annotation(fission.AnnotationContentHash))
	pkg.SetAnnotation(fission.AnnotationBuild, checksum)
	recipe.WriteOn(pkg.Object)
	setArchive(pkg, fission.Deployment, field, source.ExternalHash("build "+checksum))
}

func (b Build) guard(ctx context.Context) error {
	root, err := source.OpenRoot(filepath.Dir(b.File), filepath.Dir(b.File))
	if err != nil {
		return err
	}
	part := source.Part{File: filepath.Join(root.Base(), filepath.Base(b.File)), Allow: b.Allow, IsBuild: true}
	spec := source.Spec{Parts: []source.Part{part}, Lone: source.RepackOrPass}
	if b.IsOneFile {
		spec.Lone = source.Pass
	}
	tree, err := root.Select(ctx, spec)
	if err != nil {
		return err
	}
	guard := secrets.NewGuard(tree, func(string) string { return "" })
	if _, err := tree.Scan(ctx, guard.Visitor()); err != nil {
		return err
	}
	return guard.Finish()
}

// place chooses as planDelivery does. A build is a zip, and so never goes to a registry.
func (b Build) place(p *model.Package, to config.Delivery, root *source.Root) (*node.Node, error) {
	hasURL, limit := to.URL.Base != "", int64(fission.MaxLiteral)
	hasPlace := to.Mode != config.Literal && (hasURL || to.Store != nil)
	if hasPlace {
		limit = fission.MaxPortableLiteral
	}
	switch {
	case to.Mode == config.URL && !hasURL:
		return nil, errors.New("its delivery is url; set delivery.url.base")
	case to.Mode != config.URL && to.Mode != config.Store && p.Blob.Size <= limit:
		data, err := os.ReadFile(b.File)
		p.Delivery = config.Literal
		return literal(data), err
	case to.Mode == config.Store || hasPlace && !hasURL:
		return toStore(p, to, p.Blob.SHA256), nil
	case hasPlace:
		return toURL(p, to, p.Blob.SHA256, root), nil
	}
	return nil, fmt.Errorf("%s has %s, over the %s that Fission admits inline; give the overlay "+
		"`delivery: {store: {}}` or a delivery.url, with the mode auto", filepath.Base(b.File), text.Size(p.Blob.Size),
		text.Size(fission.MaxLiteral))
}

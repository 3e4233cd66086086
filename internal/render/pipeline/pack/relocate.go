package pack

import (
	"cmp"
	"strings"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/render/config"
	"github.com/fission-krm/fission-krm/internal/render/pipeline/model"
	"github.com/fission-krm/fission-krm/internal/render/source"
	"github.com/fission-krm/fission-krm/internal/render/storeurl"
	"github.com/fission-krm/fission-krm/internal/support/node"
)

// IsOurs reports whether a Package's archive was made from files here, and not named by its URL or image.
func IsOurs(pkg *model.Object) bool {
	return pkg.Annotation(fission.AnnotationContentHash) != externalHash(pkg.Archive(pkg.Role()))
}

// Relocate points a Package whose archive is remote at the place that a delivery has for that archive, and returns
// the place. It reports false if there is none: the bytes stay the same, so a zip never becomes an image.
func Relocate(pkg *model.Object, to config.Delivery, root *source.Root) (model.Package, bool) {
	remote, _ := pkg.Remote()
	p := model.Package{Name: pkg.Logical, Namespace: pkg.Namespace(), Role: pkg.Role()}
	var field *node.Node
	_, digest, isImage := strings.Cut(remote.Image, "@")
	switch {
	case isImage && to.OCI.Repository != "":
		field = toRegistry(&p, to, digest)
	case isImage:
		return p, false
	case to.Mode == config.Store || to.Store != nil && to.URL.Base == "":
		field = toStore(&p, to, remote.SHA256)
	case to.URL.Base != "":
		field = toURL(&p, to, remote.SHA256, root)
	default:
		return p, false
	}
	node.Set(pkg.Spec(), field, string(p.Role))
	return p, true
}

// toRegistry, toStore and toURL say in p where its archive goes, and return the Package's field for that.
func toRegistry(p *model.Package, to config.Delivery, digest string) *node.Node {
	p.Delivery, p.Reference = config.OCI, to.OCI.Repository+"@"+digest
	return OCI(p.Reference, to.OCI.ImagePullSecrets)
}

func toStore(p *model.Package, to config.Delivery, sha256 string) *node.Node {
	service := storeurl.Service(cmp.Or(to.Store, &config.StoreDelivery{}).Service)
	p.Delivery, p.Reference = config.Store, cmp.Or(service, storeurl.Default).URL(sha256)
	return URL(p.Reference, sha256)
}

func toURL(p *model.Package, to config.Delivery, sha256 string, root *source.Root) *node.Node {
	p.Delivery, p.Upload = config.URL, to.URL.Upload.Text
	upload := to.URL.Upload
	if upload.Text != "" && !upload.IsURL() {
		p.Upload = upload.Abs(root)
	}
	p.Reference = to.URL.Base + "/" + source.PublishedName(p.Name, sha256)
	return URL(p.Reference, sha256)
}

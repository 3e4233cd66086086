package pack

import (
	"strings"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/render/pipeline/model"
	"github.com/fission-krm/fission-krm/internal/render/source"
	"github.com/fission-krm/fission-krm/internal/support/node"
)

// URL returns the field of a Package that refers to an archive.
func URL(url, sha256 string) *node.Node {
	return node.Map(node.S("type", "url"), node.S("url", url),
		node.F("checksum", node.Map(node.S("type", "sha256"), node.S("sum", sha256))))
}

func literal(data []byte) *node.Node {
	return node.Map(node.S("type", "literal"), node.S("literal", encodeBase64(data)))
}

// OCI returns the field of a Package that refers to an image.
func OCI(image string, pullSecrets []string) *node.Node {
	oci := node.Map(node.S("image", image))
	for _, secret := range pullSecrets {
		node.Append(oci, node.Map(node.S("name", secret)), "imagePullSecrets")
	}
	return node.Map(node.S("type", "oci"), node.F("oci", oci))
}

func setArchive(pkg *model.Object, role fission.Role, archive *node.Node, contentHash string) {
	node.Set(pkg.Spec(), archive, string(role))
	pkg.SetAnnotation(fission.AnnotationContentHash, contentHash)
	if role == fission.Deployment {
		// Up to Fission 1.24, a status that defaults to pending starts a build that cannot succeed.
		node.Set(pkg.Node, node.String("none"), "status", "buildstatus")
	}
}

// SetExternal gives a Package an archive that was made elsewhere. Where it is hosted is not part of its hash.
func SetExternal(pkg *model.Object, role fission.Role, archive *node.Node) {
	setArchive(pkg, role, archive, externalHash(archive))
}

func externalHash(archive *node.Node) string {
	identity := "url " + node.Text(archive, "url")
	image := node.Text(archive, "oci", "image")
	_, digest, pinned := strings.Cut(image, "@")
	switch {
	case node.Text(archive, "literal") != "":
		identity = "literal " + strings.Join(strings.Fields(node.Text(archive, "literal")), "")
	case pinned:
		identity = "oci " + digest + " " + node.Text(archive, "oci", "subPath")
	case image != "":
		identity = "oci " + image + " " + node.Text(archive, "oci", "digest") + " " + node.Text(archive, "oci",
			"subPath")
	case node.Text(archive, "checksum", "sum") != "":
		identity = "sha256 " + node.Text(archive, "checksum", "sum")
	}
	return source.ExternalHash(identity)
}

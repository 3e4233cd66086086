package expand

import (
	"strings"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/render/config"
	"github.com/fission-krm/fission-krm/internal/render/pipeline/model"
	"github.com/fission-krm/fission-krm/internal/render/pipeline/pack"
	"github.com/fission-krm/fission-krm/internal/render/source"
	"github.com/fission-krm/fission-krm/internal/support/node"
)

func (x *expansion) expandPackage(name, namespace string, code config.Code, at config.Location) *model.Object {
	role, archive := fission.Deployment, code.Deployment
	if code.Source != nil {
		role, archive = fission.Source, code.Source
	}
	spec := node.Map(node.F("environment", reference(code.Environment)), node.Optional("buildcmd", code.BuildCmd))
	o := x.Set.Declare(fission.Package, name, namespace, spec, at.Position())
	o.SetAnnotation(model.AnnotationRebuild, code.Rebuild)
	switch {
	case archive.URL != "":
		pack.SetExternal(o, role, pack.URL(archive.URL, archive.SHA256))
	case archive.OCI != "":
		pack.SetExternal(o, role, pack.OCI(archive.OCI, x.Deliveries.For(code.Delivery).OCI.ImagePullSecrets))
	default:
		o.Code = &model.Code{
			Role: role, Files: x.sourceSpec(archive, role), Delivery: code.Delivery, At: archive.Position(),
		}
	}
	return o
}

func (x *expansion) sourceSpec(a *config.Archive, role fission.Role) source.Spec {
	spec := source.Spec{Parts: []source.Part{x.part(a.Selection)}}
	spec.Parts[0].Files = a.Files
	for _, add := range a.Add {
		spec.Parts = append(spec.Parts, x.part(add.Selection))
	}
	switch {
	case a.File.Text == "":
	case role == fission.Source:
		spec.Lone = source.RepackOrWrap
	default:
		spec.Lone = source.RepackOrPass
	}
	return spec
}

func (x *expansion) part(s config.Selection) source.Part {
	p := source.Part{To: string(s.To), Include: patterns(s.Include), Exclude: patterns(s.Exclude),
		Executable: patterns(s.Executable), Allow: patterns(s.Allow)}
	if s.Dir.Text != "" {
		p.Dir, p.ConfigDir = s.Dir.Abs(x.Root), s.Dir.BaseDir()
	}
	if s.File.Text != "" {
		p.File, p.ConfigDir = s.File.Abs(x.Root), s.File.BaseDir()
	}
	return p
}

// patterns reads "./x" as "/x", which is how gitignore syntax anchors a pattern.
func patterns(written []config.Pattern) (texts []string) {
	for _, p := range written {
		if strings.HasPrefix(string(p), "./") {
			p = p[1:]
		}
		texts = append(texts, string(p))
	}
	return texts
}

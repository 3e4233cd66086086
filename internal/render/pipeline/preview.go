package pipeline

import (
	"maps"
	"slices"
	"strings"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/render/config"
	"github.com/fission-krm/fission-krm/internal/render/pipeline/model"
	"github.com/fission-krm/fission-krm/internal/support/diag"
)

// checkPreview reports a preview's name that does not suit the config, and a placeholder that would be deployed.
func (g *Generator) checkPreview(s *model.Set, isDeployed bool) {
	name, written := g.Preview(), g.writtenOverlay()
	if name == "" {
		if isDeployed && written.HasPreviewPlaceholder() {
			s.Problems.Errorf(written.Position(), "%s would stay as it is, since no preview is named; pass "+
				"--preview NAME, or keep such values in an overlay that is only for previews",
				config.PreviewPlaceholder)
		}
		return
	}
	s.Problems.AddError(diag.Position{Field: "preview"}, fission.CheckName(name))
	_, err := written.ForPreview(name)
	s.Problems.AddError(written.Position(), err)
	for _, key := range slices.Sorted(maps.Keys(g.Config.Spec.Overlays)) {
		other := g.Config.Spec.Overlays[key]
		isTaken := other.NameSuffix == written.NameSuffix+"-"+name
		for _, patch := range other.Triggers {
			isTaken = isTaken || patch.HTTP != nil && strings.HasPrefix(patch.HTTP.PathPrefix+"/", "/"+name+"/")
		}
		if isTaken {
			s.Problems.Errorf(other.Position(), "the preview %q would take names or routes of this overlay; "+
				"give the preview another name", name)
		}
	}
}

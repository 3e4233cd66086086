package git

import (
	"context"
	"regexp"
	"strings"

	"github.com/fission-krm/fission-krm/internal/publish"
)

// Describe asks Git, if it is there, for what the flags leave open.
func Describe(ctx context.Context, path string, artifact *publish.Artifact) {
	git := func(args ...string) string {
		out, _ := Around(path).run(ctx, args...)
		return strings.TrimSpace(out)
	}
	if artifact.Source == "" {
		artifact.Source = git("config", "--get", "remote.origin.url")
	}
	// CI puts its token there.
	artifact.Source = regexp.MustCompile(`(?i)^(https?://)[^/]*@`).ReplaceAllString(artifact.Source, "$1")
	if commit := git("rev-parse", "--verify", "HEAD"); artifact.Revision == "" && commit != "" {
		algorithm := "sha1"
		if len(commit) == 64 {
			algorithm = "sha256"
		}
		artifact.Revision = strings.TrimPrefix(git("branch", "--show-current")+"@"+algorithm+":"+commit, "@")
	}
}

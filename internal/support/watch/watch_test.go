package watch_test

import (
	"context"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fission-krm/fission-krm/internal/support/watch"
	"github.com/fission-krm/fission-krm/internal/testkit"
)

func TestWait(t *testing.T) {
	for name, row := range map[string]struct {
		script string
		isNews bool
	}{
		"a write":                         {"echo 2 > src/main.py", true},
		"an editor's save, by renaming":   {"echo 2 > new && mv new src/main.py", true},
		"a new file":                      {"echo 2 > src/other.py", true},
		"a write to one that is not read": {"echo 2 > src/notes.txt", false},
	} {
		dir := testkit.Repo(t, testkit.Files{"src/main.py": "1", "src/notes.txt": "1"})
		files, err := watch.New()
		require.NoError(t, err)
		files.Begin()
		files.Add(filepath.Join(dir, "src/main.py"))
		require.NoError(t, files.End(true))
		testkit.Command{Dir: dir}.Run(t, "sh", "-ec", row.script)
		// Only the absence of an event takes a fixed time to see.
		ctx, cancel := context.WithTimeout(t.Context(), map[bool]time.Duration{true: time.Minute, false: 300 * time.Millisecond}[row.isNews])
		require.NoError(t, files.Wait(ctx))
		assert.Equal(t, row.isNews, ctx.Err() == nil, name)
		cancel()
		require.NoError(t, files.Close())
	}
}

//go:build unix

package main

import (
	"errors"
	"fmt"
	"path/filepath"
	"strconv"

	"github.com/fission-krm/fission-krm/hack/workload"
)

// measureDiff gives what 50,000 unrelated files in the repository add to a comparison with a commit.
func (b *bench) measureDiff(dir string) error {
	const commit = "git init -q; git add -A; git -c user.name=bench -c user.email=bench@example.com -c gc.auto=0 " +
		"commit -qm all"
	var timings []*timing
	for _, unrelated := range []int{0, 50_000} {
		repository, files := filepath.Join(dir, strconv.Itoa(unrelated)), map[string]string{}
		for i := range unrelated {
			files[fmt.Sprintf("others/%d/%d.txt", i/100, i)] = strconv.Itoa(i % 100)
		}
		err := errors.Join(workload.WriteFiles(repository, files), workload.All()[0].Write(repository+"/shop"),
			b.command(repository, "sh", "-ec", commit).once())
		if err != nil {
			return err
		}
		timings = append(timings, b.command(repository, b.binary, "diff", "shop", "--against=git:HEAD"))
	}
	if err := alternate(15, timings...); err != nil {
		return err
	}
	fmt.Fprintf(b.table, "diff of one, alone and beside 50,000 files\t\t%s\t%s\n", timings[0], timings[1])
	b.atMost("diff, beside 50,000 files / alone", ratio(timings[1].median(), timings[0].median()), 2)
	return nil
}

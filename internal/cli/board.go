package cli

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/fission-krm/fission-krm/internal/cluster/apply"
	"github.com/fission-krm/fission-krm/internal/cluster/kubeapi"
	"github.com/fission-krm/fission-krm/internal/support/text"
)

// board shows what a run waits for: in place on a terminal, and in a log as a line for each change.
type board struct {
	app               *app
	isTerminal, isDry bool

	mu      sync.Mutex
	pending []apply.Pending
	// drawn is how many lines at the end of the terminal are the board's.
	drawn int
}

func (a *app) newBoard(isDry bool) *board {
	return &board{app: a, isDry: isDry, isTerminal: isTerminal(a.stderr) && os.Getenv("TERM") != "dumb"}
}

func (b *board) report(e kubeapi.Event) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.erase()
	if b.isDry {
		b.app.logf("%s (dry run)", e)
	} else {
		b.app.logEvent(e)
	}
	b.draw()
}

func (b *board) show(pending []apply.Pending) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if slices.Equal(pending, b.pending) {
		return
	}
	for _, p := range pending {
		if !b.isTerminal && !slices.Contains(b.pending, p) {
			b.app.logf("%s %s: %s", p.Name, p.Phase, p.Message)
		}
	}
	b.erase()
	b.pending = pending
	b.draw()
}

func (b *board) erase() {
	if b.drawn > 0 {
		fmt.Fprintf(b.app.stderr, "\x1b[%dA\x1b[J", b.drawn)
	}
	b.drawn = 0
}

func (b *board) draw() {
	const mostLines = 10
	for i, p := range b.pending {
		if !b.isTerminal || i > mostLines {
			return
		}
		line := fmt.Sprintf("%-20s %-10s %s", p.Name, p.Phase, strings.Join(strings.Fields(p.Message), " "))
		if i == mostLines {
			line = fmt.Sprint("and ", len(b.pending)-mostLines, " more")
		}
		// With wrapping off, a line takes one row however narrow the terminal is.
		fmt.Fprintf(b.app.stderr, "\x1b[?7l%s\x1b[?7h\n", text.Visible(line))
		b.drawn++
	}
}

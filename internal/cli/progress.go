package cli

import (
	"fmt"
	"sync"
	"time"

	"github.com/fission-krm/fission-krm/internal/support/text"
)

// statusLine shows passing state. On a terminal it rewrites one line. In a log it prints only what is new.
type statusLine struct {
	app      *app
	terminal bool

	mu    sync.Mutex
	shown string
	drawn time.Time
}

func (a *app) newStatusLine() *statusLine { return &statusLine{app: a, terminal: isTerminal(a.stderr)} }

func (s *statusLine) show(format string, args ...any) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.terminal && time.Since(s.drawn) < 100*time.Millisecond {
		return
	}
	line := text.Visible(fmt.Sprintf(format, args...))
	switch {
	case line == s.shown:
	case s.terminal:
		s.shown, s.drawn = line, time.Now()
		fmt.Fprintf(s.app.stderr, "\r\x1b[K%.79s", line)
	default:
		s.shown = line
		s.app.logf("%s", line)
	}
}

func (s *statusLine) clear() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.terminal && s.shown != "" {
		fmt.Fprint(s.app.stderr, "\r\x1b[K")
	}
	s.shown = ""
}

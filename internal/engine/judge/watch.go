package judge

import (
	"slices"
	"sort"
	"time"

	"github.com/fission-krm/fission-krm/internal/fission"
)

// memory is how far back a Watch can look.
const memory = 15 * time.Second

// Subject says whose answers are compared.
type Subject struct {
	Namespace string
	// New is what is judged, and Old what has had its routes before.
	New, Old []Source
	// Routes are those of New's HTTPTriggers.
	Routes []Route
	// Canary is the percentage of the requests that New gets while Old has the rest, or else 0.
	Canary int
	Limits
}

// Source is a Function, on Only some of its routes if any are named.
type Source struct {
	Function string  `json:"function"`
	Only     []Route `json:"only,omitempty"`
}

// Equal reports whether two are the same.
func (s Source) Equal(other Source) bool {
	return s.Function == other.Function && slices.Equal(s.Only, other.Only)
}

// Start is where a stretch of time begins. A ledger keeps it, so that another engine can go on from there.
type Start struct {
	At time.Time `json:"at"`
	// Marks has one for each router. It is nil for one that has not answered.
	Marks map[string]*Mark `json:"marks,omitempty"`
}

// Mark is what a router had counted of a Subject.
type Mark struct {
	Started time.Time `json:"started,omitzero"`
	Routes  tallies   `json:"routes,omitempty"`
}

type tallies map[Route]tally

type tally struct {
	Old  Counts `json:"old,omitzero"`
	New  Counts `json:"new,omitzero"`
	Load Load   `json:"load,omitzero"`
}

// StartOf begins a stretch of time with a reading.
func (r Reading) StartOf(s Subject) Start {
	start := Start{At: r.At, Marks: map[string]*Mark{}}
	for name, router := range r.Routers {
		if start.Marks[name] = nil; router != nil {
			start.Marks[name] = router.mark(s)
		}
	}
	return start
}

func (r *Router) mark(s Subject) *Mark {
	routes := make(tallies, len(s.Routes))
	for _, route := range s.Routes {
		if load := r.Loads[route]; load != (Load{}) {
			routes[route] = tally{Load: load}
		}
	}
	for i, source := range slices.Concat(s.New, s.Old) {
		id := fission.ID{Kind: fission.Function, Namespace: s.Namespace, Name: source.Function}
		for _, series := range r.Functions[id] {
			t := routes[series.Route]
			switch {
			case source.Only != nil && !slices.Contains(source.Only, series.Route):
				continue
			case i < len(s.New):
				t.New = t.New.plus(series.judged(s.IgnoredStatuses))
			default:
				t.Old = t.Old.plus(series.judged(s.IgnoredStatuses))
			}
			routes[series.Route] = t
		}
	}
	return &Mark{Started: r.Started, Routes: routes}
}

// Watch is what has been seen since a Start. It is never changed, and losing it loses only the last seconds' detail.
type Watch struct {
	subject Subject
	// last has each router's latest mark. first is the Start, and moments has the latest readings, the newest last.
	last    map[string]*Mark
	first   moment
	moments []moment
}

// moment has all that the routers together had counted since the Start, and the requests that were waiting.
type moment struct {
	at     time.Time
	routes tallies
}

// Watch begins one.
func (s Start) Watch() Watch {
	first := moment{s.At, tallies{}}
	for _, mark := range s.Marks {
		if mark == nil {
			continue
		}
		for route, t := range mark.Routes {
			first.routes[route] = tally{Load: Load{Waiting: first.routes[route].Load.Waiting + t.Load.Waiting}}
		}
	}
	return Watch{last: s.Marks, first: first, moments: []moment{first}}
}

// IsFrom reports whether the watch has begun at a Start.
func (w Watch) IsFrom(s Start) bool { return w.moments != nil && w.first.at.Equal(s.At) }

// With returns the watch after another reading. A router that has started since counts whole, one that has stopped
// counts with what it last said, and one that was silent at the Start counts from its first answer.
func (w Watch) With(s Subject, r Reading) Watch {
	if w.subject = s; !r.At.After(w.now().at) {
		return w
	}
	next, last := moment{r.At, make(tallies, len(w.now().routes))}, r.StartOf(s).Marks
	for route, t := range w.now().routes {
		t.Load.Waiting = 0
		next.routes[route] = t
	}
	for name, mark := range last {
		earlier, wasThere := w.last[name]
		switch {
		case mark == nil && wasThere:
			last[name] = earlier
		case mark == nil:
			last[name] = &Mark{}
		case !wasThere, earlier != nil && !earlier.Started.Equal(mark.Started):
			next.routes.add(mark.Routes, nil, r.Routers[name].LacksBuckets)
		case earlier != nil:
			next.routes.add(mark.Routes, earlier.Routes, r.Routers[name].LacksBuckets)
		}
	}
	for name, earlier := range w.last { // one that is no longer listed may be so again
		if _, isListed := last[name]; !isListed {
			last[name] = earlier
		}
	}
	w.last, w.moments = last, append(slices.Clip(w.moments), next)
	w.moments = w.moments[max(w.indexBefore(memory), 0):]
	return w
}

// add counts the answers between two readings. Those are few, so without buckets their mean will do for each.
func (sums tallies) add(now, earlier tallies, lacksBuckets bool) {
	for route, t := range now {
		sum, before := sums[route], earlier[route]
		ofOld, ofNew := t.Old.since(before.Old), t.New.since(before.New)
		if lacksBuckets {
			ofOld, ofNew = ofOld.atTheirMean(), ofNew.atTheirMean()
		}
		sum.Old, sum.New = sum.Old.plus(ofOld), sum.New.plus(ofNew)
		sum.Load.Waiting += t.Load.Waiting
		sum.Load.Seconds += max(t.Load.Seconds-before.Load.Seconds, 0)
		sums[route] = sum
	}
}

func (w Watch) now() moment { return w.moments[len(w.moments)-1] }

// Duration is the time from the Start to the last reading.
func (w Watch) Duration() time.Duration { return w.now().at.Sub(w.first.at) }

// indexBefore returns that of the latest moment which is at least so old, or -1.
func (w Watch) indexBefore(age time.Duration) int {
	latest := w.now().at.Add(-age)
	return sort.Search(len(w.moments), func(i int) bool { return w.moments[i].at.After(latest) }) - 1
}

// before returns that moment, or else the oldest.
func (w Watch) before(age time.Duration) moment { return w.moments[max(w.indexBefore(age), 0)] }

// Answers returns those of the new side.
func (w Watch) Answers() (sum Counts) {
	for _, t := range w.now().routes {
		sum = sum.plus(t.New)
	}
	return sum
}

// AnswersOn returns those of one route.
func (w Watch) AnswersOn(route Route) (ofOld, ofNew Counts) {
	return w.now().routes[route].Old, w.now().routes[route].New
}

// IsQuiet means that neither side has had a request.
func (w Watch) IsQuiet() bool {
	for _, t := range w.now().routes {
		if t.Old.Requests+t.New.Requests+t.Load.Waiting > 0 {
			return false
		}
	}
	return true
}

// HasAnsweredWell reports whether the new side has given an answer that is no worse than was usual.
func (w Watch) HasAnsweredWell(baseline Baseline) bool {
	for route, t := range w.now().routes {
		usual, good := baseline[route].Counts, t.New.Requests
		if Failed.in(usual, 0).share() <= 0.5 {
			good -= t.New.Failed
		}
		if usual.Requests > 0 && Rejected.in(usual, 0).share() <= 0.5 {
			good -= t.New.Rejected
		}
		if good > 0 {
			return true
		}
	}
	return false
}

// MayBeHanging is true of a route that has had no answer, where no baseline says how long that may take, and of cron
// and queue calls that are due and have had none. The router shows those only when they time out.
func (w Watch) MayBeHanging(baseline Baseline, hasUnroutedCalls bool) bool {
	for route, t := range w.now().routes {
		if t.New.Requests == 0 && t.Load.Waiting > 0 && baseline[route].Requests == 0 {
			return true
		}
	}
	return hasUnroutedCalls && w.now().routes[Unrouted].New.Requests == 0 &&
		baseline[Unrouted].Rate*w.Duration().Seconds() >= 1
}

// IsStill means that the new side has had none lately.
func (w Watch) IsStill() bool {
	for route, t := range w.now().routes {
		if t.Load.Waiting > 0 || t.New.Requests > w.before(memory).routes[route].New.Requests {
			return false
		}
	}
	return true
}

// waitingFor returns how many of the new side's requests on a route have had no answer for some time. So many have been
// waiting at every reading since then, beyond what the answers of that time explain, and beyond those that the old side
// had at the Start.
func (w Watch) waitingFor(age time.Duration, route Route) int64 {
	now, from := w.now().routes[route], w.indexBefore(age)
	fewest := now.Load.Waiting
	if fewest == 0 || from < 0 {
		return 0
	}
	for _, m := range w.moments[from:] {
		fewest = min(fewest, m.routes[route].Load.Waiting)
	}
	then := w.moments[from]
	if earlier := then.routes[route]; age > 0 {
		fewest -= int64((now.Load.Seconds-earlier.Load.Seconds)/w.now().at.Sub(then.at).Seconds() + 0.5)
	}
	ofOldSide := w.first.routes[route].Load.Waiting
	if w.subject.Canary == 0 { // else others take their place
		ofOldSide = max(ofOldSide-now.Old.Requests, 0)
	}
	return max(fewest-ofOldSide, 0)
}

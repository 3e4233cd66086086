package judge

// Mark is what one router had counted of two Functions, at some time.
type Mark struct {
	Old Counts `json:"old,omitzero"`
	New Counts `json:"new,omitzero"`
}

// Counts sums up the answers of one Function.
type Counts struct {
	Requests int64 `json:"requests,omitempty"`
	// Failed counts the statuses 429, and 500 and above.
	Failed int64 `json:"failed,omitempty"`
	// Slow counts the answers in the buckets above that which holds maxLatency.
	Slow int64 `json:"slow,omitempty"`
	// AlsoSlow, if above zero, is how many in that bucket must have been slow too, given the time that all took.
	AlsoSlow int64 `json:"alsoSlow,omitempty"`
}

// Plus returns the sum of two counts.
func (c Counts) Plus(other Counts) Counts {
	return Counts{
		c.Requests + other.Requests, c.Failed + other.Failed, c.Slow + other.Slow, c.AlsoSlow + other.AlsoSlow,
	}
}

// Since returns what has been counted after an earlier reading. Counters that have started anew count whole.
func (c Counts) Since(earlier Counts) Counts {
	if c.Requests < earlier.Requests || c.Failed < earlier.Failed {
		return c
	}
	return c.Plus(Counts{-earlier.Requests, -earlier.Failed, -earlier.Slow, -earlier.AlsoSlow})
}

package ledger

// Membership is a function's place in a group, as its rollout last had it.
type Membership struct {
	// Name is that of the group's Round.
	Name string `json:"name"`
	// Digest covers all members in one commit, and Size counts them.
	Digest string `json:"digest"`
	Size   int    `json:"size"`
	// HeldFrom is set during a rollback. It is the commit's Digest, and Digest then covers the Hold too.
	HeldFrom string `json:"heldFrom,omitempty"`
}

// Round is a group's one outcome. Each member's ledger says how it has done, and none takes a step that the others
// must take too before this says so. So whoever is stopped, or behind, ends on the same side as the rest.
type Round struct {
	// Digest is the Membership's of the commit that last moved.
	Digest string `json:"digest,omitempty"`
	// Move counts those of the group, so that the sets which have served can be told from the members' ledgers.
	Move int `json:"move,omitempty"`
	// Members has the revision of each that moved with it.
	Members map[string]int `json:"members,omitempty"`
	// State is OnTrial, then Passed or Withdrawn.
	State State `json:"state,omitempty"`
	// Failed names a member that holds the others back, by their Digest. So does Unapproved.
	Failed     map[string]string `json:"failed,omitempty"`
	Unapproved map[string]string `json:"unapproved,omitempty"`
	// IsTorn means that the members of one commit do not all have the same Hold, so that none can move.
	IsTorn bool `json:"isTorn,omitempty"`
}

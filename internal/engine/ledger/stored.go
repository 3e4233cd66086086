package ledger

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/fission-krm/fission-krm/internal/engine/api"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/support/node"
)

const (
	functionPrefix = "fission-krm.function."
	groupPrefix    = "fission-krm.group."

	// version goes up with each change that an older engine would misread.
	version = 2
)

// The keys of the ConfigMap. Each revision's manifests have one of their own, as most readers need none.
const (
	keyVersion = "version"
	keyLedger  = "ledger"
	// keyKinds lists the kinds beside Fission's that the ledger can have the engine delete. An admission policy asks
	// for the right to those, and a ledger that reaches beyond them counts as damaged.
	keyKinds     = "kinds"
	keyManifests = "revision-"
)

// Why a ledger cannot be opened.
var (
	ErrDamaged = errors.New("it is damaged")
	ErrTooNew  = errors.New("a newer fission-krm has written it")
)

// Data is that of a ConfigMap.
type Data map[string]string

// IDOf returns the identity of a rollout's ledger.
func IDOf(rollout fission.ID) fission.ID {
	return fission.ID{Kind: fission.ConfigMap, Namespace: rollout.Namespace, Name: functionPrefix + rollout.Name}
}

// RolloutOf is the reverse of IDOf.
func RolloutOf(id fission.ID) (_ fission.ID, isLedger bool) {
	name, isLedger := strings.CutPrefix(id.Name, functionPrefix)
	return fission.ID{Kind: fission.Rollout, Namespace: id.Namespace, Name: name},
		isLedger && id.Kind == fission.ConfigMap
}

// MembershipOf returns a rollout's, or the zero one. One base may be deployed under two prefixes, as two groups.
func MembershipOf(r *api.FissionRollout) Membership {
	group := r.Spec.Group
	if group == nil {
		return Membership{}
	}
	prefix, suffix := r.Spec.Function.Affixes()
	return Membership{
		Name:   groupPrefix + api.Digest(strings.Join(group.Generators, " "), prefix, group.Name, suffix),
		Digest: group.Digest, Size: cmp.Or(group.Size, len(group.Members)),
	}
}

// IsRound reports whether an identity is that of a Round.
func IsRound(id fission.ID) bool {
	return id.Kind == fission.ConfigMap && strings.HasPrefix(id.Name, groupPrefix)
}

// DataOf returns that of a ConfigMap.
func DataOf(o fission.Object) Data {
	data := Data{}
	for key, value := range node.Entries(o.Node, "data") {
		data[key.Value] = value.Value
	}
	return data
}

// Object returns the ConfigMap.
func (d Data) Object(id fission.ID) fission.Object {
	o := fission.New("v1", string(fission.ConfigMap), id.Namespace, id.Name, nil)
	o.SetLabel(fission.LabelLedger, "true")
	for _, key := range slices.Sorted(maps.Keys(d)) {
		node.SetText(o.Node, d[key], "data", key)
	}
	return o
}

func encode[T Ledger | Round](value *T) Data {
	encoded, _ := json.Marshal(value) // it holds only numbers, times and text
	return Data{keyVersion: strconv.Itoa(version), keyLedger: string(encoded)}
}

func decode[T Ledger | Round](d Data) (*T, error) {
	written, err := strconv.Atoi(d[keyVersion])
	if written > version {
		return nil, ErrTooNew
	}
	value := new(T)
	if err := cmp.Or(err, json.Unmarshal([]byte(d[keyLedger]), value)); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	return value, nil
}

// Data returns the round as it is stored.
func (r *Round) Data() Data { return encode(r) }

// Round is the reverse of Round.Data.
func (d Data) Round() (*Round, error) { return decode[Round](d) }

// Data returns the ledger as it is stored.
func (l *Ledger) Data() Data {
	data := encode(l)
	data[keyKinds] = strings.Join(l.kinds(), " ")
	for _, r := range l.Revisions {
		if r.Manifests != "" {
			data[keyManifests+strconv.Itoa(r.Number)] = r.Manifests
		}
	}
	return data
}

// Ledger is the reverse of Ledger.Data.
func (d Data) Ledger() (*Ledger, error) {
	l, err := decode[Ledger](d)
	if err != nil {
		return nil, err
	}
	if err := l.validate(strings.Fields(d[keyKinds])); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	for _, r := range l.Revisions {
		r.Manifests = d[keyManifests+strconv.Itoa(r.Number)]
	}
	return l, nil
}

func (l *Ledger) validate(allowed []string) error {
	if slices.Contains(l.Revisions, nil) || slices.Contains(l.Objects, nil) || l.Owner.Lineage == "" {
		return errors.New("a part is missing")
	}
	known := append(fission.Kinds(), fission.Secret, fission.ConfigMap)
	for _, e := range l.Objects {
		if !slices.Contains(known, e.Kind) || !fission.IsSubdomain(e.Name) {
			return fmt.Errorf("it names the %s %q", e.Kind, e.Name)
		}
	}
	for _, kind := range l.kinds() {
		if !slices.Contains(allowed, kind) {
			return fmt.Errorf("its kinds lack %s", kind)
		}
	}
	stable, trial, last := l.Revision(l.Stable), l.Trial(), 0
	for _, r := range l.Revisions {
		if r.Number <= last || r != trial && (r.State == OnTrial || r.State == Passed) {
			return errors.New("its revisions are out of order, or two are on trial")
		}
		last = r.Number
	}
	switch {
	case l.Stable != 0 && (stable == nil || stable.State != Good), l.Candidate != 0 && l.Revision(l.Candidate) == nil:
		return errors.New("a revision is missing")
	case trial != nil && (trial.Weight <= 0 || trial.Weight > 100 || trial.Evidence == nil ||
		trial.Weight < 100 && stable == nil):
		return errors.New("its trial is not whole")
	}
	return nil
}

func (l *Ledger) kinds() (kinds []string) {
	for _, e := range l.Objects {
		if e.IsOurs && e.IsData() {
			kinds = append(kinds, string(e.Kind))
		}
	}
	slices.Sort(kinds)
	return slices.Compact(kinds)
}

package driver

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fission-krm/fission-krm/internal/cluster/kubeapi"
	"github.com/fission-krm/fission-krm/internal/engine/api"
	"github.com/fission-krm/fission-krm/internal/engine/ledger"
	"github.com/fission-krm/fission-krm/internal/engine/rollout"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/fission/kube"
)

// observation is a State while it is read. It keeps the first error, so that each part reads as a list.
type observation struct {
	rollout.State
	from Reader
	// read has each object as it was first read, or nil if there was none.
	read map[fission.ID]*kube.Object
	// declarers has the Claimants as their rollouts have it, whatever has been rolled back.
	declarers map[string][]string
	// isContested means that someone else has changed the ledger or the status since the last step that agreed with it.
	isContested bool
	err         error
}

func (o *observation) get(ctx context.Context, id fission.ID) *kube.Object {
	found, isRead := o.read[id]
	if !isRead && id.Name != "" {
		var err error
		found, err = o.from.Get(ctx, id)
		o.read[id], o.err = found, cmp.Or(o.err, err)
	}
	return found
}

func (o *observation) find(ctx context.Context, q Query) []*kube.Object {
	q.Namespace = o.Rollout.Namespace
	found, err := o.from.Find(ctx, q)
	o.err = cmp.Or(o.err, err)
	for _, object := range found {
		if _, isRead := o.read[object.ID()]; !isRead {
			o.read[object.ID()] = object
		}
	}
	return found
}

// observeObjects reads all that a decision depends on and that a Reader has.
func observeObjects(ctx context.Context, from Reader, s rollout.State, known decoded) *observation {
	o := &observation{State: s, from: from, read: map[fission.ID]*kube.Object{}}
	if stored := o.get(ctx, ledger.IDOf(s.Rollout.ID())); stored != nil {
		if o.Ledger, o.LedgerUID = known.ledger, stored.UID; stored.ResourceVersion != known.ledgerVersion {
			o.Ledger, o.LedgerErr = ledger.DataOf(stored.Object).Ledger()
		}
	}
	for _, kind := range append(fission.TriggerKinds(), fission.Function) {
		for _, own := range o.find(ctx, Query{Kind: kind, Key: ownerKey(s.Rollout.Name)}) {
			switch {
			case api.IsTemporary(own.Object):
				o.Temporary = append(o.Temporary, own)
			case kind == fission.Function:
				o.Functions = append(o.Functions, own)
			default:
				o.Triggers = append(o.Triggers, own)
			}
		}
	}
	var err error
	o.State, err = o.Resolved()
	o.err = cmp.Or(o.err, err)
	o.observeNeeds(ctx)
	o.observeRivals(ctx)
	o.observeRounds(ctx)
	o.Now = time.Now() // so that all of it is at least as old
	return o
}

// ledgerOrEmpty saves the parts below a test for nil.
func (o *observation) ledgerOrEmpty() *ledger.Ledger { return cmp.Or(o.Ledger, &ledger.Ledger{}) }

// observeNeeds reads Packages and Environments.
func (o *observation) observeNeeds(ctx context.Context) {
	l := o.ledgerOrEmpty()
	ids := []fission.ID{o.Rollout.DeclaredEnvironment()}
	for _, release := range o.Wanted {
		ids = append(ids, release.Function.Targets()...)
	}
	for _, fn := range o.Functions {
		ids = append(ids, fn.Targets()...)
	}
	for _, e := range l.Objects {
		ids = append(ids, e.In(o.Rollout.Namespace))
	}
	o.Objects = map[fission.ID]*kube.Object{}
	var series []string
	for i := 0; i < len(ids); i++ { // it grows
		id := ids[i]
		if id.Kind != fission.Package && id.Kind != fission.Environment || o.Objects[id] != nil {
			continue
		}
		if o.Objects[id] = o.get(ctx, id); o.Objects[id] != nil && id.Kind == fission.Package {
			ids, series = append(ids, o.Objects[id].Targets()...), append(series, seriesKey(o.Objects[id].Object))
		}
	}
	if isAtRest := l.Stable != 0 && l.Candidate == 0 && !o.IsRemoved; isAtRest {
		return
	}
	for _, key := range slices.DeleteFunc(distinct(series), func(key string) bool { return key == "" }) {
		o.Relatives = append(o.Relatives, o.find(ctx, Query{Kind: fission.Package, Key: key})...)
	}
	o.Relatives = append(o.Relatives, o.find(ctx, Query{Kind: fission.Environment, Key: ownerKey(o.Rollout.Name)})...)
}

// observeRivals reads who else has or wants a trigger's name, or one of its routes.
func (o *observation) observeRivals(ctx context.Context) {
	o.Claimants, o.RivalLedgers = map[string][]string{}, map[string]*ledger.Ledger{}
	o.declarers = map[string][]string{}
	triggers := slices.Clone(o.Rollout.Spec.Triggers)
	for _, own := range o.Triggers {
		triggers = append(triggers, own.Object)
	}
	add := func(found *kube.Object) {
		isIt := func(rival *kube.Object) bool { return rival.ID() == found.ID() }
		if found != nil && api.RolloutOf(found.Object) != o.Rollout.Name && !slices.ContainsFunc(o.Rivals, isIt) {
			o.Rivals, triggers = append(o.Rivals, found), append(triggers, found.Object)
		}
	}
	isNew := func(key string) bool {
		_, isAsked := o.Claimants[key]
		if !isAsked {
			o.Claimants[key] = o.claimantsOf(ctx, key)
		}
		return !isAsked
	}
	for _, rev := range o.ledgerOrEmpty().Kept() {
		for _, made := range rev.Makes {
			if made.Kind.IsTrigger() {
				add(o.get(ctx, made.In(o.Rollout.Namespace)))
			}
		}
	}
	for i := 0; i < len(triggers); i++ { //nolint:intrange // It grows.
		trigger := triggers[i]
		if !trigger.Kind().IsTrigger() {
			continue
		}
		if isNew(rollout.NeedKey(trigger.ID())) {
			add(o.get(ctx, trigger.ID()))
		}
		isRival := i >= len(o.Rollout.Spec.Triggers)+len(o.Triggers)
		if isRival && trigger.Kind() != fission.HTTPTrigger || o.KeepsSchedule(trigger) {
			continue
		}
		for _, key := range rollout.RouteKeys(trigger) {
			if isNew(key) {
				for _, found := range o.find(ctx, Query{Kind: trigger.Kind(), Key: key}) {
					add(found)
				}
			}
		}
	}
	for _, rival := range o.Rivals {
		owner := o.Rollout.ID().WithName(api.RolloutOf(rival.Object))
		if stored := o.get(ctx, ledger.IDOf(owner)); stored != nil && o.RivalLedgers[owner.Name] == nil {
			o.RivalLedgers[owner.Name], _ = ledger.DataOf(stored.Object).Ledger() // its own rollout deals with damage
		}
	}
}

func (o *observation) observeRounds(ctx context.Context) {
	o.Rounds = map[string]*ledger.Round{}
	for _, name := range append(o.ledgerOrEmpty().Rounds(), ledger.MembershipOf(o.Rollout).Name) {
		stored := o.get(ctx, fission.ID{Kind: fission.ConfigMap, Namespace: o.Rollout.Namespace, Name: name})
		if stored != nil && o.Rounds[name] == nil {
			o.Rounds[name], _ = ledger.DataOf(stored.Object).Round() // its own step deals with damage
		}
	}
}

func (d *Driver) observePods(ctx context.Context, o *observation) {
	o.Pods = map[types.UID][]corev1.Pod{}
	for _, fn := range o.Functions {
		pods, err := o.from.Pods(ctx, fn.UID)
		o.Pods[fn.UID], o.err = pods, cmp.Or(o.err, err)
		entry := o.ledgerOrEmpty().Entry(ledger.RefTo(fn.ID()))
		for _, p := range pods {
			if entry != nil && entry.LeftAt.IsZero() && rollout.MayHaveGivenUp(p) && d.Prober.HasGivenUp(ctx, p) {
				o.GaveUp = append(o.GaveUp, p)
			}
		}
	}
}

func (d *Driver) observeBuilders(ctx context.Context, o *observation) {
	o.Builders = map[fission.ID]rollout.Builder{}
	for _, release := range o.Wanted {
		pkg := o.Objects[release.Function.Refers(fission.Package)]
		if pkg == nil || pkg.BuildStatus() != "pending" || o.Objects[pkg.Refers(fission.Environment)] == nil {
			continue
		}
		env := o.Objects[pkg.Refers(fission.Environment)]
		installations, err := d.Client.Installations(ctx)
		found, readErr := d.Client.ReadBuilder(ctx, env, installations)
		o.err = cmp.Or(o.err, err, kubeapi.IgnoreForbidden(readErr))
		o.Builders[env.ID()] = rollout.Builder{Builder: found, IsBusy: found.IsLost && slices.ContainsFunc(
			o.find(ctx, Query{Kind: fission.Package, Key: rollout.NeedKey(env.ID())}),
			func(other *kube.Object) bool { return other.BuildStatus() == "running" })}
	}
}

// observePlatform reads how Fission is set up, and the connectors. What it cannot read stands in the way of no move.
func (d *Driver) observePlatform(ctx context.Context, o *observation) {
	const patience = 3 * time.Second
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	o.Platform, o.Connectors = d.Prober.ReadPlatform(ctx, o.Rollout), map[string]rollout.Connector{}
	for _, name := range o.WantsConnectorsOf() {
		id := fission.ID{Kind: fission.QueueTrigger, Namespace: o.Rollout.Namespace, Name: name}
		found, err := d.Prober.ReadConnector(ctx, id)
		o.Connectors[name] = rollout.Connector{Connector: found, HasTrigger: o.get(ctx, id) != nil, Err: err}
	}
}

// observeOrigins reads what is only for people: the commit of a new release, and the log of a bad one. Neither is worth
// holding anything up for.
func (d *Driver) observeOrigins(ctx context.Context, o *observation) {
	const patience = 2 * time.Second
	fn := o.WantsLogOf()
	if fn == nil && !o.WantsCommit() {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	generation, applied, _ := strings.Cut(o.Rollout.Annotations[api.AnnotationApplied], " ")
	switch {
	case !o.WantsCommit():
	case d.IsApply():
		o.Commit = d.Commit
	case generation == strconv.FormatInt(o.Rollout.Generation, 10):
		o.Commit = applied
	default:
		o.Commit, _ = d.Client.CommitOf(ctx, o.Deployer)
	}
	if fn != nil {
		o.Log = d.Prober.ReadLog(ctx, o.Pods[fn.UID])
	}
}

// deployersAge is how long one reading of what the deployers declare serves every rollout.
const deployersAge = 2 * time.Second

// observeHolders reads what keeps each leftover. What it cannot find out stays, and holds back nothing else.
func (d *Driver) observeHolders(ctx context.Context, o *observation) (err error) {
	if o.WantsDeployers() {
		if o.Deployers = d.Declared; o.Deployers == nil {
			o.Deployers, err = d.deployers.Get(deployersAge, func() (*kube.Deployers, error) {
				return d.Client.ReadDeployers(ctx)
			})
		}
	}
	o.Holders = map[ledger.Ref]rollout.Holder{}
	for _, ref := range o.Leftovers() {
		if ref.Kind != fission.Function && o.Deployers == nil {
			continue
		}
		asking := observation{State: o.State, from: o.from, read: o.read}
		if holder := d.holderOf(ctx, &asking, ref); asking.err == nil {
			o.Holders[ref] = holder
		}
		err = errors.Join(err, asking.err)
	}
	return err
}

func (d *Driver) holderOf(ctx context.Context, o *observation, ref ledger.Ref) rollout.Holder {
	id := ref.In(o.Rollout.Namespace)
	kinds := slices.Concat([]fission.Kind{fission.ConfigMap, fission.Rollout}, fission.Kinds(), fission.LaterKinds())
	for _, kind := range kinds {
		q := Query{Kind: kind, Key: rollout.NeedKey(id), IsForAny: ref.Kind != fission.Function}
		if kind == fission.ConfigMap {
			q.Except = ledger.IDOf(o.Rollout.ID()).Name
		}
		for _, by := range o.find(ctx, q) {
			if kind == fission.ConfigMap {
				heir, _ := ledger.DataOf(by.Object).Ledger() // it has been read to be found
				return rollout.Holder{By: by.ID(), IsHeir: !ref.IsData() || heir.Entry(ref).IsOurs}
			}
			if !kind.IsTrigger() || api.RolloutOf(by.Object) != o.Rollout.Name { // a decision sees its own
				return rollout.Holder{By: by.ID()}
			}
		}
	}
	if ref.IsData() && !o.IsApply() {
		used, err := d.Client.UsedByOtherPods(ctx, id.Namespace)
		if o.err = cmp.Or(o.err, err); used[id] {
			return rollout.Holder{By: fission.ID{Kind: kube.Pod}}
		}
	}
	return rollout.Holder{}
}

package infer

import (
	"cmp"
	"slices"
	"strconv"
	"unique"

	"github.com/collwatch/collwatch/internal/evidence/torchdump"
	"github.com/collwatch/collwatch/internal/snapshot"
)

// finishedKept is how many finished launches of each group outlive the reading of a dump.
const finishedKept = 24

// Digest is what one dump says about its rank, in little memory.
type Digest struct {
	path string
	rank int

	configs  map[string]config
	statuses map[int64]torchdump.Status
	members  map[groupName]*member
	// unfinished is in the order of issue.
	unfinished []*launch
	// last is the newest launch, finished or not.
	last  *launch
	calls []snapshot.Call

	// fromStart says that the entries run from the first without a gap.
	fromStart bool
	// listsFinished is false for a dump of active work only.
	listsFinished bool
	// timed says that some entry shows as started; with timing off, none ever does.
	timed bool
	// retiresBlindly says that finished and failed work alike is only marked as retired.
	retiresBlindly  bool
	firstNs, lastNs int64
	timeoutMs       int64

	// stale counts the launches that peers have finished, and that show as unfinished here.
	stale int
	// unsure says that the rank may be waiting in a transfer that was taken to have finished.
	unsure bool
	ids    map[string]int64
}

// frozen says that the rank has stopped seeing its work finish, as after a CUDA error. One
// stale launch alone may be stuck in a link.
func (d *Digest) frozen() bool { return d.stale > 1 }

type config struct {
	desc  string
	ranks unique.Handle[string]
}

// groupName tells groups apart within a dump. One name can have several backends.
type groupName struct{ name, backend string }

// member is one rank's part in a group.
type member struct {
	groupName
	dump    *Digest
	desc    string
	localID int64
	// listed says that the dump has entries of the group; else its position is inferred.
	listed bool
	// counted says that it was inferred from pg_status, and not merely assumed.
	counted bool
	// issued and issuedTransfers are the group's two counters.
	issued, issuedTransfers uint64
	batches                 bool
	finished, unfinished    []*launch
	history                 history
	// transfersDone counts the finished transfers that are listed.
	transfersDone map[direction]uint64

	group *group
	rank  int
	links map[int]snapshot.Link
}

type direction struct {
	kind snapshot.OpKind
	peer int
}

// launch is one entry, or the entries of one coalesced batch.
type launch struct {
	member *member
	ops    []snapshot.Op
	// seq is the group's count of collectives, or of launches of transfers.
	seq                     uint64
	firstRecord, lastRecord int64
	createdNs               int64
	// batch says that it is coalesced, and open that its closing entry is not listed.
	batch, open       bool
	started, finished bool
	// launching says that the host is still in the call.
	launching bool
	// presumed says that it is marked as finished, but that a failed launch would look the same.
	presumed bool
	// unfollowed is for transfers whose end PyTorch does not record.
	unfollowed bool
	// overtaken says that later work has finished, so the rank is not held by this.
	overtaken bool
	// lacks are the members that have not issued their part.
	lacks   []*member
	running bool
	// stale says that its peers have finished it.
	stale bool
	// unpaired says that its true partners might have finished unlisted.
	unpaired bool
}

func (l *launch) isTransfer() bool { return l.ops[0].Kind.IsTransfer() }

func (l *launch) markStale() {
	if !l.stale {
		l.stale = true
		l.member.dump.stale++
	}
}

// NewDigest uses the dump up. path is where it came from: a dump's rank is only in its name.
func NewDigest(path string, dump *torchdump.Dump) *Digest {
	d := &Digest{path: path, configs: map[string]config{}, statuses: map[int64]torchdump.Status{}, members: map[groupName]*member{}}
	for name, c := range dump.Config {
		// Every rank repeats the world's list, so equal lists share their memory.
		d.configs[name] = config{string(c.Desc), unique.Make(string(c.Ranks))}
	}
	for key, status := range dump.Status {
		if id, err := strconv.ParseInt(key, 10, 64); err == nil {
			d.statuses[id] = status
		}
	}
	slices.SortStableFunc(dump.Entries, func(a, b torchdump.Entry) int { return cmp.Compare(a.RecordID, b.RecordID) })
	d.calls = dump.RecentCalls()
	d.survey(dump.Entries)
	d.file(d.gather(dump.Entries))
	return d
}

func (d *Digest) survey(entries []torchdump.Entry) {
	completed := false
	for i := range entries {
		e := &entries[i]
		completed = completed || e.State == torchdump.Completed
		d.timed = d.timed || e.State == torchdump.Started
		d.retiresBlindly = d.retiresBlindly || e.Retired
		if e.TimeoutMs > 0 && (d.timeoutMs == 0 || int64(e.TimeoutMs) < d.timeoutMs) {
			d.timeoutMs = int64(e.TimeoutMs)
		}
		d.lastNs = max(d.lastNs, int64(e.CreatedNs))
	}
	d.listsFinished = completed || d.retiresBlindly
	d.retiresBlindly = d.retiresBlindly && !completed
	if len(entries) > 0 {
		d.firstNs = int64(entries[0].CreatedNs)
		d.fromStart = int(entries[len(entries)-1].RecordID) == len(entries)-1
	}
}

// file sorts the launches into their groups, and drops old finished ones.
func (d *Digest) file(launches []*launch) {
	for _, l := range launches {
		m := l.member
		d.last = l
		if l.finished {
			m.finish(l)
		} else {
			d.unfinished, m.unfinished = append(d.unfinished, l), append(m.unfinished, l)
		}
	}
	for _, m := range d.members {
		m.recordHistory()
		m.finished = slices.Clone(m.finished[max(0, len(m.finished)-finishedKept):])
	}
}

func (m *member) finish(l *launch) {
	l.finished, m.finished = true, append(m.finished, l)
	for i, op := range l.ops {
		if way := (direction{op.Kind, op.Peer}); op.Kind.IsTransfer() {
			if m.transfersDone[way]++; m.dump.fromStart {
				l.ops[i].Seq = m.transfersDone[way]
			}
		}
	}
}

package torchdump

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"unique"

	"github.com/collwatch/collwatch/internal/snapshot"
)

// finishedKept is how many finished launches of each group outlive the reading of a dump.
const finishedKept = 24

var errRankText = fmt.Errorf("its lists of ranks are longer than %d MiB", maxRankText>>20)

// Dump is what one file says about one rank, in little memory.
type Dump struct {
	path string
	rank int

	configs  map[string]config
	statuses map[int64]rawStatus
	uses     map[useKey]*use
	// unfinished is in the order of issue.
	unfinished []*launch
	// last is the newest launch, finished or not.
	last *launch

	// fromStart says that the entries run from the first without a gap; whole, also that
	// none is left out at the end.
	fromStart, whole bool
	// listsFinished is false for a dump of active work only.
	listsFinished bool
	// timed says that some entry shows as started; with timing off, none ever does.
	timed bool
	// retiresBlindly says that finished and failed work alike is only marked as retired.
	retiresBlindly  bool
	firstNs, lastNs int64
	timeoutMs       int64

	// frozen says that work which its peers have finished shows as unfinished here.
	frozen bool
	// halted says that its host stopped short of its twins'.
	halted bool
	ids    map[string]int64
}

type config struct {
	desc  string
	ranks unique.Handle[string]
}

// useKey tells groups apart within a dump. One name can have several backends.
type useKey struct{ name, backend string }

// use is one rank's use of a group.
type use struct {
	useKey
	dump    *Dump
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
	use *use
	ops []snapshot.Op
	// seq is the group's count of collectives, or of launches of transfers.
	seq                     uint64
	firstRecord, lastRecord int64
	createdNs               int64
	// batch says that it is coalesced, and open that its closing entry is not listed.
	batch, open       bool
	started, finished bool
	// overtaken says that later work has finished, so this does not hold up the stream.
	overtaken bool
	// lacks are the members that have not issued their part.
	lacks   []*use
	running bool
	// unpaired says that a partner was not found, and might have finished unlisted.
	unpaired bool
}

func (l *launch) isTransfer() bool { return l.ops[0].Kind.IsTransfer() }

func digest(path string, raw *rawDump) (*Dump, error) {
	d := &Dump{path: path, configs: map[string]config{}, statuses: map[int64]rawStatus{}, uses: map[useKey]*use{}}
	size := 0
	for name, c := range raw.Config {
		if size += len(c.Ranks); size > maxRankText {
			return nil, errRankText
		}
		// Every rank repeats the world's list, so equal lists share their memory.
		d.configs[clip(name)] = config{clip(c.Desc), unique.Make(string(c.Ranks))}
	}
	for key, status := range raw.Status {
		if id, err := strconv.ParseInt(key, 10, 64); err == nil {
			d.statuses[id] = status
		}
	}
	for i := range raw.Entries {
		if e := &raw.Entries[i]; e.Name == "" || len(e.Group) == 0 || e.State == "" {
			return nil, fmt.Errorf("entry %d lacks profiling_name, process_group or state", i)
		}
	}
	slices.SortStableFunc(raw.Entries, func(a, b rawEntry) int { return cmp.Compare(a.RecordID, b.RecordID) })
	d.survey(raw.Entries, raw.omitted)
	d.file(d.gather(raw.Entries))
	return d, nil
}

func (d *Dump) survey(entries []rawEntry, omitted int) {
	completed := false
	for i := range entries {
		e := &entries[i]
		completed = completed || e.State == "completed"
		d.timed = d.timed || e.State == "started"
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
		d.fromStart = int(entries[len(entries)-1].RecordID) == len(entries)+omitted-1
	}
}

func (d *Dump) useOf(e *rawEntry) *use {
	backend, _, _ := e.split()
	key := useKey{clip(e.Group[0]), backend}
	u := d.uses[key]
	if u == nil {
		u = &use{useKey: key, dump: d, localID: int64(e.LocalID), listed: true, transfersDone: map[direction]uint64{}}
		if len(e.Group) > 1 {
			u.desc = clip(e.Group[1])
		}
		d.uses[key] = u
	}
	u.issued = max(u.issued, uint64(max(e.CollectiveSeq, e.OldSeq, 0)))
	u.issuedTransfers = max(u.issuedTransfers, uint64(max(e.TransferSeq, 0)))
	return u
}

// gather joins the entries of each batch. They share their numbers, and only the closing
// entry has events, so the others say "scheduled" for ever.
func (d *Dump) gather(entries []rawEntry) []*launch {
	launches := make([]*launch, 0, len(entries))
	var l *launch
	for i := range entries {
		e := &entries[i]
		u, op, closes := d.useOf(e), e.op(), e.closesBatch()
		if l != nil && l.use == u && (!l.batch || l.open) && continuesBatch(&entries[i-1], e) {
			l.batch, l.open, u.batches = true, !closes, true
			if l.isTransfer() && op.Kind.IsTransfer() {
				l.ops = append(l.ops, op)
			} else if !l.isTransfer() {
				l.ops[0] = snapshot.Op{Kind: snapshot.Custom, Seq: l.seq, Peer: snapshot.Unknown}
			}
		} else {
			l = &launch{use: u, ops: []snapshot.Op{op}, seq: uint64(max(e.TransferSeq, 0)), firstRecord: int64(e.RecordID)}
			if !op.Kind.IsTransfer() {
				l.seq = uint64(max(e.CollectiveSeq, e.OldSeq, 0))
				l.ops[0].Seq = l.seq
			}
			launches = append(launches, l)
		}
		l.lastRecord, l.createdNs, l.started = int64(e.RecordID), int64(e.CreatedNs), e.State == "started"
		backend, _, _ := e.split()
		l.finished = e.State == "completed" || e.Retired && (d.retiresBlindly || backend == "gloo")
	}
	return launches
}

func continuesBatch(previous, e *rawEntry) bool {
	sameNumbers := e.CollectiveSeq == previous.CollectiveSeq && e.TransferSeq == previous.TransferSeq && e.OldSeq == previous.OldSeq
	if !sameNumbers || e.RecordID != previous.RecordID+1 {
		return false
	}
	isTransfer := e.op().Kind.IsTransfer()
	return e.closesBatch() || isTransfer == previous.op().Kind.IsTransfer() && (!isTransfer || e.TransferSeq > 0)
}

// file sorts the launches into their groups, and drops old finished ones.
func (d *Dump) file(launches []*launch) {
	laterFinished := false
	for i, l := range slices.Backward(launches) {
		gap := i+1 < len(launches) && launches[i+1].firstRecord > l.lastRecord+1
		if d.leftBehind(l, gap || i+1 == len(launches)) {
			l.finished, l.use.batches = true, true
		}
		l.overtaken = laterFinished || gap
		laterFinished = l.overtaken || l.finished
	}
	for _, l := range launches {
		u := l.use
		d.last = l
		if !l.finished {
			d.unfinished, u.unfinished = append(d.unfinished, l), append(u.unfinished, l)
			continue
		}
		u.finished = append(u.finished, l)
		for _, op := range l.ops {
			if op.Kind.IsTransfer() {
				u.transfersDone[direction{op.Kind, op.Peer}]++
			}
		}
	}
	for _, u := range d.uses {
		u.finished = slices.Clone(u.finished[max(0, len(u.finished)-finishedKept):])
	}
}

// leftBehind recognises the entries of a finished batch in a dump of active work only, which
// has dropped their closing entry.
func (d *Dump) leftBehind(l *launch, nextIsMissing bool) bool {
	if d.listsFinished || !nextIsMissing || l.batch && !l.open {
		return false
	}
	status, known := d.statuses[l.use.localID]
	if !known {
		return l.open
	}
	passed := status.Completed >= number(l.seq)
	if l.open {
		return passed || status.Completed == status.Enqueued
	}
	return l.isTransfer() && passed && (l.use.batches || status.Completed == status.Enqueued)
}

package torchdump

import (
	"slices"

	"github.com/collwatch/collwatch/internal/evidence/pickle"
	"github.com/collwatch/collwatch/internal/snapshot"
)

const (
	// Only this many of the first unfinished entries, and of the last finished ones, have their stacks read.
	stacksRead = 32
	callsKept  = 8
	maxDepth   = 128
)

// readStacks goes over the entries again, now that their states are known.
func (known names) readStacks(entries []Entry, list pickle.Value) {
	finished, unfinished := 0, 0
	for i := range entries {
		if !entries[i].isPending() {
			finished++
		}
	}
	for i, entry := range list.Items {
		if entries[i].isPending() {
			if unfinished++; unfinished > stacksRead {
				continue
			}
		} else if finished--; finished >= stacksRead {
			continue
		}
		for key, value := range fields(entry) {
			if string(key) == "frames" {
				entries[i].Stack = known.stack(value)
			}
		}
	}
}

func (known names) stack(frames pickle.Value) (stack snapshot.Stack) {
	for depth, frame := range frames.Items {
		if depth == maxDepth {
			break
		}
		var f snapshot.Frame
		for key, value := range fields(frame) {
			switch string(key) {
			case "name":
				f.Function = string(known.of(value))
			case "filename":
				f.File = string(known.of(value))
			case "line":
				f.Line = int(max(number(value), 0))
			}
		}
		stack = append(stack, f)
	}
	return stack.Trim()
}

func (e *Entry) isPending() bool { return !e.Retired && e.State != Completed }

// RecentCalls returns the last few different calls that have finished, and then the first few that have not.
func (d *Dump) RecentCalls() []snapshot.Call {
	var finished, pending []snapshot.Call
	for i := range d.Entries {
		e := &d.Entries[i]
		if len(e.Stack) == 0 {
			continue
		}
		told := e.Call()
		call, list := snapshot.Call{Op: told.Op, OnHost: told.Backend == "gloo", Pending: e.isPending(), Stack: e.Stack}, &finished
		if call.Pending {
			list = &pending
		}
		if !call.Op.Kind.IsTransfer() && e.CollectiveSeq > 0 {
			call.Seqs = []uint64{uint64(e.CollectiveSeq)}
		}
		at := slices.IndexFunc(*list, func(other snapshot.Call) bool {
			return other.Op == call.Op && other.OnHost == call.OnHost && slices.Equal(other.Stack, call.Stack)
		})
		if at >= 0 {
			call.Seqs = append((*list)[at].Seqs, call.Seqs...)
		}
		switch {
		case at < 0:
			*list = append(*list, call)
		case call.Pending:
			pending[at] = call
		default:
			finished = append(slices.Delete(finished, at, at+1), call)
		}
	}
	return slices.Concat(finished[max(0, len(finished)-callsKept):], pending[:min(len(pending), callsKept/2)])
}

package torchdump

import (
	"slices"
	"strings"

	"github.com/collwatch/collwatch/internal/evidence/pickle"
	"github.com/collwatch/collwatch/internal/snapshot"
)

// differentCallsKept bounds what CallsFrom adds to a snapshot for good.
const differentCallsKept = 16

// CallsFrom reads from a pickle where a group's collectives were issued, from the one numbered first
// until there have been too many different ones. group is collwatch's name for it.
func CallsFrom(data []byte, group string, first uint64) (calls []snapshot.Call) {
	top, err := new(pickle.Reader).Load(data)
	if err != nil {
		return nil
	}
	var entries pickle.Value
	for key, value := range fields(top) {
		if string(key) == "entries" {
			entries = value
		}
	}
	known := names{}
	for _, entry := range entries.Items {
		var e Entry
		var frames pickle.Value
		for key, value := range fields(entry) {
			if known.fill(&e, key, value); string(key) == "frames" {
				frames = value
			}
		}
		op, seq := e.Call().Op, uint64(max(e.CollectiveSeq, 0))
		if seq < first || op.Kind.IsTransfer() || !strings.HasSuffix(string(e.Group[1]), group) && "pg "+string(e.Group[0]) != group {
			continue
		}
		stack := known.stack(frames)
		at := slices.IndexFunc(calls, func(call snapshot.Call) bool { return call.Op == op && slices.Equal(call.Stack, stack) })
		if at < 0 && len(calls) == differentCallsKept {
			break
		}
		if at < 0 {
			at, calls = len(calls), append(calls, snapshot.Call{Op: op, Stack: stack})
		}
		calls[at].Seqs = append(calls[at].Seqs, seq)
	}
	return calls
}

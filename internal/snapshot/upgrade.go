package snapshot

import "slices"

// sameLookMs is far longer than one look at a GPU takes, and shorter than the usual time between two.
const sameLookMs = 20

// Upgrade makes a snapshot of release 1.0 safe to judge. That release numbered work as it was
// seen to finish, which across streams is any order within one look. So a number is kept only
// in a sequence's last look, and only if all that finished in that look was alike.
func (s *Snapshot) Upgrade() {
	if s.IssueOrder {
		return
	}
	type sequence struct {
		group string
		kind  OpKind
		peer  int
	}
	sequences := map[sequence][]*Entry{}
	for i, e := range s.Recent {
		key := sequence{group: e.Group}
		if e.Op.Kind.IsTransfer() {
			key.kind, key.peer = e.Op.Kind, e.Op.Peer
		}
		sequences[key] = append(sequences[key], &s.Recent[i])
	}
	for _, entries := range sequences {
		last := *entries[len(entries)-1]
		inLastLook := func(e *Entry) bool { return e.FinishedAt+sameLookMs >= last.FinishedAt }
		mixed := slices.ContainsFunc(entries, func(e *Entry) bool {
			op := e.Op
			op.Seq = last.Op.Seq
			return inLastLook(e) && op != last.Op
		})
		for _, e := range entries {
			if mixed || !inLastLook(e) {
				e.Op.Seq = 0
			}
		}
	}
}

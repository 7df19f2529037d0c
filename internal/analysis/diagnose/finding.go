package diagnose

import "github.com/collwatch/collwatch/internal/snapshot"

// Finding is one place where waits end, and what the rules make of it.
type Finding struct {
	// Rank is set if they end at a rank that waits for nobody for certain. Absence is where others need it, or nil.
	Rank     *Rank
	Absence  *Absence
	Standing Standing
	// Operation is set if they end in one. Cycle has all those of ranks that wait for each other.
	Operation *Operation
	Cycle     []*Operation
	// Difference is the sides of a mismatch or a cycle.
	Difference *Difference

	Reason             Reason
	Kind               Kind
	Culprits, Suspects []Blame

	graph *graph
	loop  *loop
	// unseen and left say that the operation lacks ranks of which nothing is known, or one that has left its group.
	unseen, left bool
	// stray says that one rank is alone in it, against its habit.
	stray bool
	// finished says that nothing waits for it.
	finished bool
}

// Standing says whether anything else could explain a rank at which waits end.
type Standing int

// The standings.
const (
	// Sole: nothing could.
	Sole Standing = iota
	// Doubtful: other such ranks could, or ranks that are missing, just as it could explain them.
	Doubtful
	// Explained: a possible edge leads from it to another finding.
	Explained
)

// Blame is a rank that a finding names.
type Blame struct {
	Rank    *Rank
	Finding *Finding
	// Member and Op are what it holds up, or has issued. Member is nil if there is no such thing.
	Member *Member
	Op     snapshot.Op
	// Version is its side of a mismatch.
	Version *Version
	// LeftPattern says that its last calls, and only its, are unlike its earlier ones.
	LeftPattern bool
	// leads says that it repeats itself less than the others, if only a little.
	leads bool
}

// Place is the operation at which the finding lies, or nil.
func (f *Finding) Place() *Operation {
	switch {
	case f.Operation != nil:
		return f.Operation
	case f.Absence != nil:
		return f.Absence.Operation
	case f.Rank.Stuck.Where != InGraph && f.Rank.Stuck.Next != nil:
		return f.Rank.Stuck.Next.Operation
	}
	return nil
}

// OpOf is the operation as a member takes part in it: one rank's send is another's receive.
func (m *Operation) OpOf(s *Member) snapshot.Op {
	op := m.Op
	if op.Kind.IsTransfer() && s != m.Member {
		op.Kind, op.Peer = op.Kind.Opposite(), m.Member.Rank
	}
	return op
}

func (f *Finding) blame(s *Member, m *Operation) Blame {
	return Blame{Rank: s.Owner, Finding: f, Member: s, Op: m.OpOf(s)}
}

func (f *Finding) outcome() outcome {
	switch {
	case f.Standing == Explained:
		return 0
	case f.Kind == InPhase:
		return toPhase
	case f.unseen || f.finished || f.Reason == Unawaited || f.Rank != nil && f.graph.mayHaveLostTheStore(f.Rank):
		return toDoubt
	case f.Kind == Cycle && f.loop != nil && f.loop.isProven():
		return toTrouble | toProof
	}
	return toTrouble
}

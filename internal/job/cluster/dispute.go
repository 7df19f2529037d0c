package cluster

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/collwatch/collwatch/internal/analysis/diagnose"
	"github.com/collwatch/collwatch/internal/job/membership"
	"github.com/collwatch/collwatch/internal/job/protocol"
	"github.com/collwatch/collwatch/internal/job/store"
	"github.com/collwatch/collwatch/internal/snapshot"
)

const (
	// disputeLimit allows for a poll, a dump of PyTorch's record, and a publication.
	disputeLimit = 4 * time.Second
	sidesAsked   = 4
)

// dispute is the message that asks one process of each side of a finished mismatch for its lines.
type dispute struct {
	snapshot.Disputed
	Processes []string `json:"processes"`
}

// askForLines adds the answers that come in time to the members' snapshots.
func (c client) askForLines(ctx context.Context, run membership.Run, d *diagnose.Difference) error {
	question := dispute{Disputed: snapshot.Disputed{Group: d.Sides[0].Members[0].Name, From: cmp.Or(d.From, d.Seq())}}
	for _, side := range d.Sides[:min(len(d.Sides), sidesAsked)] {
		question.Processes = append(question.Processes, side.Members[0].Owner.Process.Process.ID)
	}
	l, err := c.listing(ctx)
	if err == nil {
		_, err = c.post(ctx, store.Messages, protocol.MessageName(protocol.DisputeKind, l.Dispute+1), question)
	}
	var answers []protocol.Entry
	awaited := func(e protocol.Entry) bool { return e.State == snapshot.Running && !question.isAnsweredBy(e.Disputed) }
	for began := time.Now(); err == nil && time.Since(began) < disputeLimit; time.Sleep(disputeLimit / 50) {
		if answers, err = c.entries(ctx, c.probe, question.Processes...); !slices.ContainsFunc(answers, awaited) {
			break
		}
	}
	for _, answer := range answers {
		for _, m := range run.Members {
			if m.Process.ID == answer.Process.ID {
				m.Disputed = answer.Disputed
			}
		}
	}
	return err
}

func (d dispute) isAnsweredBy(answer *snapshot.Disputed) bool {
	return answer != nil && answer.Group == d.Group && answer.From == d.From
}

func (c client) readDispute(ctx context.Context, number uint64) (*snapshot.Disputed, error) {
	question, err := read[dispute](ctx, c.Job, store.Messages, protocol.MessageName(protocol.DisputeKind, number))
	if question == nil || !slices.Contains(question.Processes, c.self.ID) {
		return nil, err
	}
	return &snapshot.Disputed{Group: question.Group, From: question.From}, err
}

func (s *source) answerDispute(answer *snapshot.Disputed) {
	if helper := s.inspector.helper; helper != nil {
		answer.Calls = helper.CallsFrom(answer.Group, answer.From)
	}
	s.inspector.disputed.Store(answer)
	s.changed()
}

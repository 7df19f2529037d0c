package protocol

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/collwatch/collwatch/internal/snapshot"
)

// script drives one node by hand. The simulation in package cluster drives whole jobs.
type script struct {
	*Node
	t    *testing.T
	now  Time
	last Request
}

func newScript(t *testing.T) *script {
	s := &script{Node: NewNode(Config{Store: "shared"}), t: t}
	s.expect(observed(nil), "Poll")
	s.answer(Reply{}, "Publish")
	s.answer(Reply{}, "")
	return s
}

func observed(stall *snapshot.Stall) Observed {
	return Observed{Patience: time.Minute, Timeout: 9 * time.Minute, Snapshot: &snapshot.Snapshot{
		State: snapshot.Running, Stall: stall, Process: snapshot.Process{ID: "me", Rank: 1, WorldSize: 2},
	}}
}

// expect names each action by its type.
func (s *script) expect(event Event, want string) (actions []Action) {
	s.t.Helper()
	var names []string
	for _, action := range s.Step(s.now, event) {
		name := fmt.Sprintf("%T", action)
		if request, isRequest := action.(Request); isRequest {
			s.last = request
		}
		names, actions = append(names, strings.TrimPrefix(name, "protocol.")), append(actions, action)
	}
	assert.Equal(s.t, want, strings.Join(names, " "))
	assert.NoError(s.t, s.Check())
	return actions
}

func (s *script) answer(reply Reply, want string) []Action {
	s.t.Helper()
	reply.Request, reply.Store = s.last, cmp.Or(reply.Store, s.store)
	return s.expect(reply, want)
}

func (s *script) tick(after time.Duration, want string) {
	s.t.Helper()
	s.now += after
	s.expect(Tick{}, want)
}

// round has another node lead one, which this one answers.
func (s *script) round(number uint64, f Finding, role Role, want string) []Action {
	s.t.Helper()
	token := fmt.Sprint(number)
	s.tick(time.Second, "Poll")
	s.answer(Reply{Inbox: Inbox{Listing: Listing{Lease: number, Result: number - 1}, Lease: &Lease{Token: token}}}, "Publish")
	s.answer(Reply{}, "ReportDeaths")
	s.answer(Reply{}, "")
	s.tick(time.Second, "Poll")
	shard := Shard{[]Finding{f}, map[string]Assignment{"me": {0, int(role)}}}
	return s.answer(Reply{Inbox: Inbox{Listing: Listing{Lease: number, Result: number}, Result: &Result{Token: token, RestMs: 500, AgainMs: 30_000, Shard: shard}}}, want)
}

func TestAHealthyNodePollsAtEachTickAndPublishesAtEachHeartbeat(t *testing.T) {
	s := newScript(t)
	for range 8 {
		s.tick(time.Second, "Poll")
		s.answer(Reply{}, "")
	}
	s.tick(time.Second, "Poll")
	s.answer(Reply{}, "Publish")
}

func TestAStalledNodeClaimsTheNextLeaseAndLeads(t *testing.T) {
	s := newScript(t)
	s.expect(observed(&snapshot.Stall{}), "Poll")
	s.answer(Reply{Inbox: Inbox{Listing: Listing{Lease: 4, Result: 4}}}, "Publish")
	s.expect(observed(&snapshot.Stall{}), "")
	s.answer(Reply{}, "Claim")
	assert.Equal(t, uint64(5), s.last.(Claim).Round)
	s.answer(Reply{Won: true}, "Publish Collect")
}

func TestAHoldLastsForTheBudgetAndATimeoutUnlessItIsReleased(t *testing.T) {
	s := newScript(t)
	phase := Finding{Phases: &Phases{[]string{"peer"}, 3_600_000, 3_600_000}}
	assert.Equal(t, []Action{Hold{PhaseHold, 69 * time.Minute}}, s.round(1, phase, Held, "Hold"))
	s.round(2, Finding{}, 0, "")
	s.round(3, Finding{}, Released, "Restart Hold")
	s.round(4, phase, Held, "Hold")
	s.round(5, Finding{Key: "k", Verdict: Verdict{Text: "overrun"}}, Released|Overrun, "Announce Hold")
}

func TestAVerdictWaitsForStacksUnlessTheWatchdogIsAboutToAct(t *testing.T) {
	early := Finding{Key: "absent", Level: Alarming, Verdict: Verdict{Text: "absent: rank 0", Early: true}}
	whole := early
	whole.Early = false

	s := newScript(t)
	assert.Empty(t, s.round(1, early, 0, "Judged")[0].(Judged).Text)
	s.round(2, whole, Prints, "Judged Announce")
	s.round(3, whole, Prints, "Judged")
	s.round(4, Finding{}, 0, "Judged")
	s.round(5, Finding{}, 0, "")

	s = newScript(t)
	s.round(1, early, 0, "Judged")
	s.expect(Consult{Limit: time.Second}, "Judged Announce Consulted Poll")
}

func TestTheRoundThatOrdersTheEndLeavesTheVerdict(t *testing.T) {
	for _, level := range []Level{Calm, Uneasy} {
		s := newScript(t)
		s.round(1, Finding{Key: "absent", Level: Alarming, Verdict: Verdict{Text: "absent: rank 1"}}, Named, "Judged Announce")
		s.round(2, Finding{Level: level}, Ordered, "Fail")
	}
}

func TestAnOrderIsObeyedOnlyByItsRun(t *testing.T) {
	s := newScript(t)
	s.round(1, Finding{Run: "ours"}, 0, "")
	for run, want := range []string{"", "Fail"} {
		s.tick(time.Second, "Poll")
		s.answer(Reply{Inbox: Inbox{Listing: s.known, Orders: []Order{{Run: []string{"theirs", "ours"}[run]}}}}, want)
	}
	s.expect(End{}, "Publish")
	s.answer(Reply{}, "Done")
	assert.False(t, s.HasStrandedPeers())
}

func TestANodeThatEndsAloneSaysThatItsPeersAreStranded(t *testing.T) {
	for complete, stranded := range map[bool]bool{true: false, false: true} {
		s := newScript(t)
		s.round(1, Finding{Run: "ours", Complete: complete}, 0, "")
		s.expect(End{}, "PostOrder")
		s.answer(Reply{}, "Publish")
		s.answer(Reply{}, "Depart")
		s.answer(Reply{}, "Done")
		assert.Equal(t, stranded, s.HasStrandedPeers())
	}
}

func TestATimeoutOutranksAnEarlyOrder(t *testing.T) {
	s := newScript(t)
	s.round(1, Finding{}, Ordered, "Fail")
	s.tick(time.Second, "Poll")
	for _, want := range []string{"Fail", ""} {
		s.answer(Reply{Inbox: Inbox{Listing: s.known, Orders: []Order{{Fail: Fail{TimedOut: true}}}}}, want)
		s.tick(time.Second, "Poll")
	}
}

func TestEachStoreGetsAnEntryAndItsMessagesAreTakenOnce(t *testing.T) {
	s := newScript(t)
	s.round(3, Finding{Run: "ours"}, 0, "")
	s.tick(time.Second, "Poll")
	for _, move := range []struct {
		reply Reply
		known uint64
	}{{Reply{Store: "own", Err: errors.New("refused")}, 0}, {Reply{Store: "shared"}, 3}} {
		s.answer(move.reply, "Poll")
		assert.Equal(t, move.known, s.last.(Poll).Known.Result)
		assert.Nil(t, s.Finding())
		s.answer(Reply{Inbox: Inbox{Listing: s.known}}, "Publish")
		assert.True(t, s.last.(Publish).Register)
		s.answer(Reply{}, "")
		s.tick(time.Second, "Poll")
	}
}

func TestAnOfflineNodeAsksOnceInEachTickAndKeepsNobodyWaiting(t *testing.T) {
	s := newScript(t)
	s.tick(time.Second, "Poll")
	s.answer(Reply{Err: errors.New("refused")}, "")
	s.expect(Consult{Limit: time.Second}, "Consulted Poll")
}

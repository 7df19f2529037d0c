package protocol

import "errors"

// Check returns the invariants that do not hold between two steps, or nil.
func (n *Node) Check() (err error) {
	must := func(holds bool, invariant string) {
		if !holds {
			err = errors.Join(err, errors.New(invariant))
		}
	}
	r := n.round
	must(r == nil || n.reach == online && n.stage != left, "a leader is online, and has not left")
	must(r == nil || r.number == n.known.Lease && r.token == n.lease.Token, "a leader's round is that of the latest lease")
	must(r == nil || n.lease.Holder.ID == n.own.Snapshot.Process.ID, "a leader holds the lease")
	must(n.known.Result <= n.known.Lease && n.known.Lease <= n.lastRound, "no result is known before its round")
	must(n.wanted <= n.lastRound+1, "news waits for the next round at most")
	must(n.finding != nil || n.role == 0, "a role comes with a finding")
	must(n.role&Doomed == 0 || n.finding.Proof != "" && n.role&Spared == 0, "only a proof dooms, and not one that has work in hand")
	must(n.reach != storeless || n.inFlight == nil && n.finding == nil, "without a store there is no request, and no finding")
	must(!isLeaders(n.inFlight), "a leader's requests go beside the others")
	must(len(n.lastWords) == 0 || n.parting && n.inFlight != nil, "last words are waited for, and never wait for a tick")
	must(n.stage != running || n.failure == Fail{}, "a node that runs has no failure")
	must(n.consult == nil || n.now < n.consult.limit, "a consultation keeps its limit")
	must(len(n.heldFor) <= 2*maxHeldFor && n.isHeld() == (n.heldUntil != 0), "a hold has an end, and few peers")
	return err
}

package core

// SpareTeardown takes the deadline off a host call that waits for the peers to finish too, which the program does
// not limit. It keeps one while a live graph holds it up, since that will never end.
func (r *Registry) SpareTeardown(id WorkID) {
	if call := r.hostCalls[id]; call != nil {
		call.spared = true
	}
}

func (r *Registry) isSparedTeardown(s stall) bool {
	return s.spared && (s.group == nil || s.group.failure == "") && len(r.hostCallView(s.call).Graphs) == 0
}

package core

// hostCall is a bracketed call that blocks on the host. Its group may be nil.
type hostCall struct {
	wait
	name  string
	group *Group
}

// BeginHostCall starts the clock on a blocking call.
func (r *Registry) BeginHostCall(id WorkID, group *Group, name string) {
	r.hostCalls[id] = &hostCall{wait: r.newWait(), name: name, group: group}
}

// EndHostCall stops it.
func (r *Registry) EndHostCall(id WorkID) {
	delete(r.hostCalls, id)
	r.revision++
}

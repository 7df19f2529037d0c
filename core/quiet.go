package core

// quietFactor is how many times its longest earlier pause a process must go without progress to be quiet.
const quietFactor = 5

// pauses are the times between one finished work and the next, less those that the program has allowed.
type pauses struct {
	began, longest Time
}

func (p *pauses) end(now Time) { p.began, p.longest = now, max(p.longest, now-p.began) }

// isQuiet reports whether the process has finished nothing for far longer than it ever did.
// That is no stall: it may be stuck where nothing is watched, or may only be idle.
func (r *Registry) isQuiet() bool {
	warn := r.limitsOf(nil).warn
	return len(r.groups) > 0 && r.server == nil && warn != Off && r.now-r.pauses.began >= max(warn, quietFactor*r.pauses.longest)
}

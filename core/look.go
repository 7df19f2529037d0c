package core

// Look finds out how far a device's eager work has come, in few questions: for each lane
// the last work, then by halves, then whether the first unfinished one has started.
//
// The caller asks the driver between Next and Answer, with the registry unlocked, so any
// number of looks may overlap. A Look can be used again, and then allocates nothing.
type Look struct {
	device  *Device
	began   Time
	ticket  Ticket
	whole   bool
	lanes   []*lane
	current question
}

type question struct {
	// limit excludes the lane's works that are too new, or known to be unfinished.
	limit Ticket
	// about is the work asked about; 0 before the lane's first question.
	about Ticket
	begin bool
}

// StartLook aims look at the work submitted before ticket: one group's, or with nil, all.
func (r *Registry) StartLook(look *Look, device *Device, group *Group, ticket Ticket) {
	*look = Look{
		device: device, began: r.now, ticket: ticket, whole: group == nil && ticket == r.next,
		lanes: look.lanes[:0], current: question{limit: ticket},
	}
	for _, l := range device.lanes {
		if group == nil || l.group == group {
			look.lanes = append(look.lanes, l)
		}
	}
}

// Next returns the next mark to ask about, or false when the look is over.
func (r *Registry) Next(look *Look) (Mark, bool) {
	for len(look.lanes) > 0 && look.device.Usable() {
		if mark := look.ask(look.lanes[len(look.lanes)-1]); mark != 0 {
			return mark, true
		}
		look.lanes, look.current = look.lanes[:len(look.lanes)-1], question{limit: look.ticket}
	}
	if look.whole {
		look.device.lookedAt, look.device.answeredAt = max(look.device.lookedAt, look.began), r.now
	}
	return 0, false
}

// ask returns 0 when the lane holds no more questions. A lane that was closed and reused
// meanwhile has only works too new for this look.
func (look *Look) ask(l *lane) Mark {
	q := &look.current
	if q.begin || l.before(look.ticket) == 0 {
		return 0
	}
	if n := l.before(q.limit); n > 0 {
		w := l.works()[n/2]
		if q.about == 0 {
			w = l.works()[n-1]
		}
		q.about = w.ticket
		return w.end
	}
	head := l.works()[0]
	if head.startedAt != 0 {
		return 0
	}
	q.about, q.begin = head.ticket, true
	return head.begin
}

// Answer says whether the mark from Next has passed.
func (r *Registry) Answer(look *Look, passed bool) {
	if look.whole {
		look.device.answeredAt = r.now
	}
	l, q := look.lanes[len(look.lanes)-1], &look.current
	at := l.before(q.about)
	if at == len(l.works()) || l.works()[at].ticket != q.about {
		return // the work is gone, and the mark may be another's by now
	}
	switch {
	case !passed:
		q.limit = q.about
	case q.begin:
		w := l.works()[at]
		if w.startedAt = r.takeTicket(); w.graph != nil {
			w.graph.running = w
		}
	default:
		r.finishFirst(l, at+1)
	}
}

package core

// openWorks is the brackets that have begun and not ended. Most end before the next one
// begins, so the newest is kept out of the map.
type openWorks struct {
	newest *work
	older  map[WorkID]*work
}

func (o *openWorks) add(w *work) {
	if o.newest != nil {
		o.older[o.newest.id] = o.newest
	}
	o.newest = w
}

// find returns an open bracket, or nil.
func (o *openWorks) find(id WorkID) *work {
	if o.newest != nil && o.newest.id == id {
		return o.newest
	}
	return o.older[id]
}

func (o *openWorks) remove(w *work) {
	if o.newest == w {
		o.newest = nil
	} else {
		delete(o.older, w.id)
	}
}

func (o *openWorks) any() bool { return o.newest != nil || len(o.older) > 0 }

// all is an iterator, whose body may remove the work that it is given.
func (o *openWorks) all(yield func(*work) bool) {
	for _, w := range o.older {
		if !yield(w) {
			return
		}
	}
	if o.newest != nil {
		yield(o.newest)
	}
}

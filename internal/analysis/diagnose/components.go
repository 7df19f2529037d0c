package diagnose

// components returns the strongly connected components of all that can be reached from the
// starts, each after those that it leads to. It is Tarjan's algorithm.
func components(starts []*vertex, edges func(*vertex) []*vertex) (all [][]*vertex) {
	type state struct {
		order, low int
		onStack    bool
	}
	states := map[*vertex]*state{}
	var stack []*vertex
	var visit func(*vertex) *state
	visit = func(v *vertex) *state {
		if s := states[v]; s != nil {
			return s
		}
		s, base := &state{order: len(states), low: len(states), onStack: true}, len(stack)
		states[v], stack = s, append(stack, v)
		for _, next := range edges(v) {
			if n := visit(next); n.onStack {
				s.low = min(s.low, n.low)
			}
		}
		if s.low == s.order {
			for _, member := range stack[base:] {
				states[member].onStack = false
			}
			all, stack = append(all, append([]*vertex(nil), stack[base:]...)), stack[:base]
		}
		return s
	}
	for _, v := range starts {
		visit(v)
	}
	return all
}

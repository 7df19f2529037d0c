package membership

import "slices"

// connectReplicas joins the processes of each replica of an inference engine. Its core is in none of its groups.
func (r *roster) connectReplicas() {
	type replica struct {
		id     string
		number int
	}
	first := map[replica]*process{}
	for _, p := range r.processes {
		if p.Server == nil || p.dropped {
			continue
		}
		key := replica{p.Server.ID, p.Server.Replica}
		if first[key] == nil {
			first[key] = p
		}
		connect([]holding{{process: first[key]}, {process: p}})
	}
}

// dropBystanders leaves out the replicas that had no trouble, of a server in which another had. They went down
// with it, and nothing waited for them.
func dropBystanders(runs []Run) []Run {
	isTroubled := func(run Run) bool {
		return slices.ContainsFunc(run.Members, func(m *Member) bool { return m.IsTroubled() })
	}
	troubled := map[string]bool{}
	for _, run := range runs {
		if server := run.Members[0].Server; server != nil && isTroubled(run) {
			troubled[server.ID] = true
		}
	}
	return slices.DeleteFunc(runs, func(run Run) bool {
		server := run.Members[0].Server
		return server != nil && troubled[server.ID] && !isTroubled(run)
	})
}

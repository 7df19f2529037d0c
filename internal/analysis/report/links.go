package report

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/collwatch/collwatch/internal/analysis/diagnose"
)

// maxLinks bounds those in the JSON, and linksSpelled those in a sentence.
const maxLinks, linksSpelled = 64, 4

const (
	adviceOneHost  = "Check that the host is up, and then its adapter, its cable and its port on the switch."
	adviceBothEnds = "The fault may be at either end, or between them: check the hosts' adapters and cables, the switches, and any firewall."
)

// explainNetwork follows explain. A dead link replaces what that says: which ranks it happened to stop first is of no account.
func explainNetwork(v *diagnose.Verdict, d *diagnose.Diagnosis) {
	n := d.Network
	if d.HasDeadLink() {
		v.Summary, v.Evidence, v.Advice = wordDeadLink(d), []string{}, []string{adviceBothEnds}
		if len(n.Excluded()) > 0 {
			v.Advice = []string{adviceOneHost}
		}
		for _, path := range n.Paths[:min(len(n.Paths), maxLinks)] {
			if v.Links = append(v.Links, diagnose.Link{From: path.From.Name, To: path.To.Name}); len(v.Evidence) < linksSpelled {
				v.Evidence = append(v.Evidence, describePath(path))
			}
		}
	}
	if v.Unseen.Count > 0 && len(v.Culprits) == 0 {
		for _, path := range n.Astray[:min(len(n.Astray), linksSpelled)] {
			v.Evidence = addLine(v.Evidence, fmt.Sprintf("data is stuck from %s to %s, which may be the host of an unseen rank", path.From.Name, path.Peer))
		}
	}
	if v.Kind != diagnose.Transport && d.Findings[0].Reason != diagnose.GotNCCLError {
		return
	}
	for _, h := range slices.Concat(n.Excluded(), n.Hosts) {
		v.Evidence = addLine(v.Evidence, describeErrors(h))
	}
}

func wordDeadLink(d *diagnose.Diagnosis) string {
	n := d.Network
	var clauses, paths, down []string
	for _, h := range n.Hosts {
		if n.IsAtEveryPath(h) && !h.IsDown() {
			clauses = append(clauses, describeHost(h)+" is at one end of every stuck path")
		}
		for _, port := range h.Ports {
			if port.Down {
				down = append(down, fmt.Sprintf("port %s of %s is down", port.Name, describeHost(h)))
			}
		}
	}
	if len(down) > 0 {
		clauses = append(clauses, listSome(down, "are down"))
	}
	for _, path := range n.Paths {
		paths = append(paths, fmt.Sprintf("from %s to %s", path.From.Name, path.To.Name))
	}
	if len(paths) > 0 {
		clauses = append(clauses, "data is stuck "+listSome(paths, "ways"))
	}
	words := strings.Join(clauses, "; ")
	if m := d.Findings[0].Place(); m != nil {
		return place(m) + " does not finish: " + words
	}
	return words
}

func listSome(items []string, rest string) string {
	if more := len(items) - linksSpelled; more > 1 {
		items = append(items[:linksSpelled:linksSpelled], fmt.Sprintf("%d more %s", more, rest))
	}
	if len(items) == 1 {
		return items[0]
	}
	return strings.Join(items[:len(items)-1], ", ") + ", and " + items[len(items)-1]
}

func describeHost(h *diagnose.Host) string {
	var ranks []*diagnose.Rank
	for _, p := range h.Processes {
		ranks = append(ranks, p.Ranks...)
	}
	return fmt.Sprintf("%s (%s)", h.Name, nameAll(ranks))
}

func describePath(path diagnose.Path) string {
	words := path.From.Name + " to " + path.To.Name
	if path.Port != "" {
		words += ", by " + path.Port
	}
	if path.Retries == 0 {
		return words + ": NCCL reports that the adapter got no answer from " + path.Peer
	}
	return fmt.Sprintf("%s: %s unacknowledged after %d retries", words, plural(int(path.Bytes), "byte"), path.Retries)
}

// describeErrors is empty for a host whose counters have not moved.
func describeErrors(h *diagnose.Host) string {
	var moved []string
	for _, port := range h.Ports {
		for _, counter := range slices.Sorted(maps.Keys(port.Errors)) {
			moved = append(moved, fmt.Sprintf("%s of %s by %d", counter, port.Name, port.Errors[counter]))
		}
	}
	if len(moved) == 0 {
		return ""
	}
	return fmt.Sprintf("error counters on %s have grown since the start: %s", h.Name, listSome(moved, "counters"))
}

package ras

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// claim is what the text says of some of a communicator's ranks. It names them only if they are few.
type claim struct {
	// about is a collective's name, or empty for a status or an error.
	about    string
	launched uint64
	status   Status
	err      string

	count int
	ranks []int
}

type textCommunicator struct {
	hash   string
	row    tableEntry
	claims []*claim
	named  map[int]Member
}

func (c *textCommunicator) take(line, about string) {
	if m := missingLine.FindStringSubmatch(line); m != nil {
		c.claims = append(c.claims, &claim{status: Missing, count: number(m[1])})
	} else if m := rankList.FindStringSubmatch(line); m != nil {
		for rank := range strings.SplitSeq(strings.Trim(m[1], ","), ",") {
			c.name(number(rank))
		}
	} else if m := claimLine.FindStringSubmatch(line); m != nil {
		several, rank, launched, none, status, err, where, device, pid, host := m[1], m[2], m[3], m[4], m[5], m[6], m[7], m[8], m[9], m[10]
		if launched+none+status+err+where == "" {
			return // a line of the log around the report
		}
		if launched+none+status+err != "" {
			said := &claim{status: Status(strings.Replace(status, "UNKNOWN", string(NoComm), 1)), err: err, count: max(number(several), 1)}
			if status+err == "" {
				said.about = cmp.Or(about, "collective")
				said.launched, _ = strconv.ParseUint(launched, 10, 60)
			}
			c.claims = append(c.claims, said)
		}
		if rank != "" {
			c.name(number(rank))
		}
		if rank != "" && pid != "" {
			c.named[number(rank)] = Member{Process: Process{host, number(pid)}, Device: number(device)}
		}
	}
}

func (c *textCommunicator) name(rank int) {
	if len(c.claims) > 0 {
		last := c.claims[len(c.claims)-1]
		last.ranks = append(last.ranks, rank)
	}
}

// size is the table's. In an excerpt with no table, the claims about one thing add up to it.
func (c *textCommunicator) size() int {
	size, sums, missing := c.row.size, map[string]int{}, 0
	for _, said := range c.claims {
		if said.status == Missing {
			missing = said.count
		} else if said.err == "" {
			sums[said.about] += said.count
		}
		for _, rank := range said.ranks {
			size = max(size, rank+1)
		}
	}
	for _, sum := range sums {
		if c.row.size == 0 {
			size = max(size, sum+missing)
		}
	}
	return size
}

func (c *textCommunicator) resolve(size int) Communicator {
	found := Communicator{Hash: c.hash, Members: unknownMembers(size)}
	for rank, m := range c.named {
		if rank < size {
			found.Members[rank] = m
		}
	}
	members, topics := found.Members, map[string][]*claim{}
	for _, said := range c.claims {
		if said.err == "" {
			topics[said.about] = append(topics[said.about], said)
		}
	}
	// Members that agree on their status get no claim.
	if statuses := topics[""]; !slices.ContainsFunc(statuses, func(said *claim) bool { return said.status != Missing }) {
		agreed := &claim{status: c.row.status, count: size}
		for _, said := range statuses {
			agreed.count -= said.count
		}
		topics[""] = append(statuses, agreed)
	}
	nameTheRest(topics[""], size, func(int) bool { return true })
	for _, said := range topics[""] {
		for _, rank := range said.ranks {
			members[rank].Status = said.status
		}
	}
	delete(topics, "")
	answered := func(rank int) bool { return members[rank].Status != Missing && members[rank].Status != NoComm }
	counts := make([]map[string]uint64, size)
	for about, claims := range topics {
		nameTheRest(claims, size, answered)
		for _, said := range claims {
			for _, rank := range said.ranks {
				if counts[rank] == nil {
					counts[rank] = map[string]uint64{}
				}
				counts[rank][about] = said.launched
			}
		}
	}
	for rank, launched := range counts {
		if len(launched) == len(topics) {
			members[rank].Launched = launched
		}
	}
	for _, said := range c.claims {
		for _, rank := range said.ranks {
			members[rank].Error = cmp.Or(members[rank].Error, said.err)
		}
		if len(said.ranks) < said.count {
			found.Remarks = append(found.Remarks, said.String())
		}
	}
	return found
}

// nameTheRest gives the ranks that no claim names to the only claim that lacks any, if the numbers fit.
func nameTheRest(claims []*claim, size int, eligible func(rank int) bool) {
	named := make([]bool, size)
	var lacking []*claim
	for _, said := range claims {
		for _, rank := range said.ranks {
			named[rank] = true
		}
		if len(said.ranks) < said.count {
			lacking = append(lacking, said)
		}
	}
	var rest []int
	for rank := range size {
		if !named[rank] && eligible(rank) {
			rest = append(rest, rank)
		}
	}
	if len(lacking) == 1 && len(lacking[0].ranks)+len(rest) == lacking[0].count {
		lacking[0].ranks = append(lacking[0].ranks, rest...)
	}
}

func (c *claim) String() string {
	switch {
	case c.about != "":
		return fmt.Sprintf("%d ranks have launched %d of %s", c.count, c.launched, c.about)
	case c.err != "":
		return fmt.Sprintf("%d ranks report %q", c.count, c.err)
	}
	return fmt.Sprintf("%d ranks have the status %s", c.count, c.status)
}

package snapshot

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// HostCall is a bracketed call that has not returned.
type HostCall struct {
	Name  string `json:"name"`
	Group string `json:"group,omitempty"`
	AgeMs int64  `json:"age_ms"`
	// Background, for a wait for the GPU, says that the main thread is in none.
	Background bool `json:"background,omitempty"`
	// Graphs, for a teardown, names some live graphs that hold a communicator. NCCL waits for those.
	Graphs []string `json:"graphs,omitempty"`
}

var teardownName = regexp.MustCompile(`(?i)destroy|abort|finalize`)

// IsTeardown goes by the call's name.
func (c HostCall) IsTeardown() bool { return teardownName.MatchString(c.Name) }

// Exception is the type and line of one that waits for the call to return, as in a `finally`, or "". The
// PyTorch adapter adds it to the name.
func (c HostCall) Exception() string {
	_, exception, _ := strings.Cut(c.Name, ", holding up ")
	return exception
}

// DescribeGraphs is a clause about Graphs, or empty.
func (c HostCall) DescribeGraphs() string {
	names := make([]string, len(c.Graphs))
	for i, name := range c.Graphs {
		names[i] = strconv.Quote(name)
	}
	switch len(names) {
	case 0:
		return ""
	case 1:
		return fmt.Sprintf("the live graph %s holds a communicator", names[0])
	}
	return fmt.Sprintf("live graphs such as %s hold a communicator", strings.Join(names, ", "))
}

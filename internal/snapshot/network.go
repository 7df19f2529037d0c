package snapshot

import "regexp"

// Network is what is wrong with a process's connections, and with its host's ports.
type Network struct {
	Stuck []StuckData `json:"stuck,omitempty"`
	Ports []Port      `json:"ports,omitempty"`
}

// StuckData is what the process has sent to an address over TCP, and the host there does not acknowledge.
type StuckData struct {
	Peer string `json:"peer"`
	// Port is the interface that it leaves by.
	Port  string `json:"port,omitempty"`
	Bytes uint64 `json:"bytes"`
	// Retries counts those in a row that got no answer.
	Retries int `json:"retries"`
}

// Port is a network interface, or one of an RDMA adapter, such as "mlx5_0:1".
type Port struct {
	Name string `json:"name"`
	// Down is set only for one that has been up.
	Down bool `json:"down,omitempty"`
	// Errors has the growth of its error counters since the process began.
	Errors map[string]uint64 `json:"errors,omitempty"`
}

// retriesExceeded is NCCL's warning for status 12 of the verbs, in the forms that its releases have had.
var retriesExceeded = regexp.MustCompile(`Got completion from peer ([^\s<%]+)\S* with (?:error |status=|status=\w+\()12\b(?:.* hca (\S+))?`)

// UnansweredPeer is the address to which an RDMA adapter gave up sending, if that is what NCCL's error is about.
func (f Fault) UnansweredPeer() (address, adapter string) {
	if match := retriesExceeded.FindStringSubmatch(f.Message); match != nil && f.Kind == NCCLError {
		return match[1], match[2]
	}
	return "", ""
}

package snapshot

// Sight is what a few seconds of looking at a process from outside have shown.
type Sight struct {
	// Inspection is from the end of that time, and Earlier are some other stacks that the main thread had.
	Inspection Inspection `json:"inspection"`
	Earlier    []Stack    `json:"earlier,omitempty"`
	// Libraries are the files from which the main thread was seen to call the system, or in which it ran.
	Libraries []string `json:"libraries,omitempty"`
	// Woke says that the main thread waits for another, and not since the start of that time.
	Woke      bool     `json:"woke,omitempty"`
	Addresses []string `json:"addresses,omitempty"`
}

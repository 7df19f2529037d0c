package core

// ExitCode is the code with which the action Exit ends a process.
const ExitCode = 75

// Action is what the process does about a failure. The numbers are those of the C ABI.
type Action int

// The actions.
const (
	Exit Action = iota + 1
	Abort
	Report
)

func (a Action) String() string {
	switch a {
	case Exit:
		return "exit"
	case Abort:
		return "abort"
	case Report:
		return "report"
	}
	return "unknown"
}

package torchlog

import (
	"bytes"
	"regexp"

	"github.com/collwatch/collwatch/internal/snapshot"
)

// maxFrames bounds a stack as it is read.
const maxFrames = 1024

var callFrame = regexp.MustCompile(`#(\d{1,4}) (\S.{0,500}?) from (.{1,1000}?):(\d{1,9})\b`)

// takeCallStack reads the stack that PyTorch prints after a timeout, if its Flight Recorder is on.
func (s *Scanner) takeCallStack(rank int, text []byte) {
	if bytes.Contains(text, []byte("Stack trace of the failed collective:")) {
		// Frames do not say whose they are, so of two stacks that begin together neither is read.
		if open := s.callStack; open != nil && len(open.stack) == 0 {
			s.callStack = nil
			return
		}
		s.callStack = s.lastTimeout[rank]
	}
	if s.callStack == nil || !bytes.Contains(text, []byte(" from ")) {
		return
	}
	for _, m := range callFrame.FindAllSubmatch(text, -1) {
		line := s.callStack
		if depth := int(number(string(m[1]))); depth != len(line.stack) || depth == maxFrames {
			// Another rank's frames have come between, or a line is lost. One that begins anew leaves this stack whole.
			if s.callStack = nil; depth > 0 && depth < len(line.stack) {
				line.stack = nil
			}
			return
		}
		line.stack = append(line.stack, snapshot.Frame{Function: string(m[2]), File: string(m[3]), Line: int(number(string(m[4])))})
	}
}

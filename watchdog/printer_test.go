package watchdog

import (
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
)

type slowLog struct {
	Host
	answer  chan struct{}
	printed []string
}

func (l *slowLog) Claim(string) bool { <-l.answer; return false }
func (l *slowLog) Break(bool) string { <-l.answer; return "" }
func (l *slowLog) Print(text string) { l.printed = append(l.printed, text) }

func TestNoLineIsLostToASlowDiskAtTheEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log := &slowLog{answer: make(chan struct{})}
		defer close(log.answer)
		p := newPrinter(log)
		go p.run()
		p.send(line{prefix: "collwatch", label: "warning", message: "first"})
		p.send(line{prefix: "collwatch", label: "timeout", message: "second"})
		p.close()
		assert.Equal(t, []string{"collwatch: warning: first\n", "collwatch: timeout: second\n"}, log.printed)
	})
}

package cluster

import (
	"context"
	"time"
)

// pace derives every interval from the shortest warn threshold in force.
type pace time.Duration

func paceOf(local Local) pace {
	if patience := local.Patience(); patience > 0 {
		return pace(patience)
	}
	return pace(time.Minute)
}

func (p pace) share(divisor, least, most time.Duration) time.Duration {
	return min(max(time.Duration(p)/divisor, least), most)
}

// poll is the time between looks at the notices, and so the most that an order waits.
func (p pace) poll() time.Duration { return p.share(10, 25*time.Millisecond, time.Second) }

// alertPoll replaces poll in a small job while a diagnosis is under way.
func (p pace) alertPoll() time.Duration { return min(p.poll(), 250*time.Millisecond) }

func (p pace) heartbeat() time.Duration { return p.share(4, 250*time.Millisecond, 10*time.Second) }

// suspicion is how long a wait lasts before a rank asks whether its peer is still there.
func (p pace) suspicion() time.Duration { return p.share(4, 250*time.Millisecond, time.Second) }

// longestRest is the most time between two diagnoses of a lasting stall.
func (p pace) longestRest() time.Duration { return p.share(2, 250*time.Millisecond, 30*time.Second) }

// lease is how long a diagnosis of a job of size ranks may take before another rank takes over.
func (p pace) lease(size int) time.Duration {
	return 2*silence(p.heartbeat()) + 4*p.poll() + time.Duration(size)*time.Millisecond/2
}

// silence is how long a process with this heartbeat has to answer a call: four of its polls.
func silence(heartbeat time.Duration) time.Duration {
	return min(max(heartbeat*8/5, 400*time.Millisecond), 4*time.Second)
}

func millis(ms int64) time.Duration { return time.Duration(ms) * time.Millisecond }

// bell wakes a loop. Rings that come while it is busy count as one.
type bell chan struct{}

func newBell() bell { return make(bell, 1) }

func (b bell) ring() {
	select {
	case b <- struct{}{}:
	default:
	}
}

// sleep waits for d or for a ring, which a nil bell never gets. It returns false once ctx is done.
func (b bell) sleep(ctx context.Context, timer *time.Timer, d time.Duration) bool {
	timer.Reset(d)
	select {
	case <-ctx.Done():
	case <-timer.C:
	case <-b:
	}
	return ctx.Err() == nil
}

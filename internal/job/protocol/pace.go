package protocol

import "time"

// Pace derives every interval from the shortest warn threshold in force.
type Pace time.Duration

func (p Pace) share(divisor, least, most time.Duration) time.Duration {
	return min(max(time.Duration(p)/divisor, least), most)
}

// Poll is the time between ticks, and so the most that an order waits.
func (p Pace) Poll() time.Duration { return p.share(10, 25*time.Millisecond, time.Second) }

// alertPoll replaces Poll in a small job around a round.
func (p Pace) alertPoll() time.Duration { return min(p.Poll(), 250*time.Millisecond) }

// Heartbeat is the most time between two entries of a process.
func (p Pace) Heartbeat() time.Duration { return p.share(4, 250*time.Millisecond, 10*time.Second) }

// suspicion is how long a wait lasts before a node asks whether its peers are still there.
func (p Pace) suspicion() time.Duration { return p.share(4, 250*time.Millisecond, time.Second) }

// longestRest is the most time between two rounds about a lasting stall.
func (p Pace) longestRest() time.Duration { return p.share(2, 250*time.Millisecond, 30*time.Second) }

// CallLimit is how long a store may take over a small request before it counts as offline.
func (p Pace) CallLimit() time.Duration { return p.share(6, 2*time.Second, 10*time.Second) }

// Review is the time between reviews. It grows with the job, so that the reviewer's rate of reading does not.
func (p Pace) Review(size int) time.Duration {
	return max(p.Heartbeat(), time.Duration(size)*10*time.Millisecond)
}

// lease is how long a round in a job of size ranks may take before another node takes over.
func (p Pace) lease(size int) time.Duration {
	return 2*answerTime(p.Heartbeat()) + 4*p.Poll() + time.Duration(size)*time.Millisecond/2
}

// Grace is how long a process that is up needs to show in the store.
func (p Pace) Grace() time.Duration { return answerTime(p.Heartbeat()) }

// answerTime is how long a process with this heartbeat has to answer a lease: four of its polls.
func answerTime(heartbeat time.Duration) time.Duration {
	return min(max(heartbeat*8/5, 400*time.Millisecond), 4*time.Second)
}

func millis(ms int64) time.Duration { return time.Duration(ms) * time.Millisecond }

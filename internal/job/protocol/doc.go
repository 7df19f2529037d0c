// Package protocol is how the processes of a job agree on a verdict and end together, as a
// state machine with no I/O, goroutine or clock. Each process has one [Node]. [Node.Step] takes
// the time and an [Event], and returns actions: a [Request] for the store, whose [Reply] is a later
// event, or a [Directive] for the watchdog.
//
// # While all is well
//
// Processes talk only through a store. At each tick a node polls the names of the job's messages,
// and at each heartbeat it publishes its entry, which is its snapshot and a [Header]. Neither
// costs more in a larger job.
//
// # A round
//
// A node that has a stall or a fault, or that waits after a peer has departed, becomes a
// candidate: it tries to create the message lease-N. The one that succeeds is the leader of round
// N. Every node answers a new lease by publishing its entry with the lease's token. The leader
// collects the entries until all have answered or had their time, has package membership sort
// them into runs and package diagnose judge each, posts result-N, and is a follower again. If no
// result follows a lease in time, another node takes lease N+1.
//
// A result gives each process of a run in trouble the run's [Finding] and its own [Role]. In a
// large job it is split into shards by process ID, and a process reads only its own. A result
// names processes by their random IDs, so no later or foreign process acts on it. Rounds repeat,
// ever more rarely, while the trouble lasts.
//
// A finding that is alarming has every process inspect itself. Its text waits for the round that
// has their stacks, unless the job is about to end.
//
// # Ending early, and ending late
//
// A wait that has lasted ten seconds brings about quiet rounds, which find nothing unless it is proven hopeless.
// A wait that is proven hopeless in two rounds in a row, at the same positions, dooms its ranks:
// they act without waiting for the timeout, once no process of the run has work in hand. A node whose watchdog acts posts an [Order] for its
// run, and the others follow. It also posts failure-N, which brings about a round, for any that
// the order does not reach. Neither binds a process that has since made new groups and runs again.
// Processes that dump their GPUs stay for the rounds until all have.
//
// Ranks that wait for a peer's phase are held. Only news of that peer releases them: if the store
// or the peer falls silent, the budget stands, and a full timeout follows it.
//
// # States
//
//	life   running → ordered → ended; running → stranded → ended, once its order is posted;
//	       any of these → running, after a recovery; any → left
//	link   connecting → online ⇄ offline; any → connecting, when another store answers
//	round  due → collecting → waiting → due, until all have answered; collecting → concluding
//
// [Node.Check] has the invariants. The store may lose, delay or forget any write, or give way to
// another; all that a round needs is published again.
package protocol

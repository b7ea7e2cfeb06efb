// Package consume takes a message from the broker to its commit, and through
// parking and replay. Single messages, batches and parked rows all go one way:
//
//	broker ───┐                          ┌─ gates
//	          ├─▶ parse ─▶ scheduler ─▶ router: PoisonQueue ▶ Retry ▶ Guard ▶ Dedup ▶ route
//	parked ───┘                └─◀ done
//
// Read the files in this order:
//
//	consumer.go    a process's handlers on one Watermill router, and their shutdown
//	runner.go      one handler's sources, scheduler and way into the router
//	source.go      how a broker hands over records (origin.go says where each came from)
//	positions.go   where a source starts, and the era in which that holds
//	message.go     a record's id, type and route, found once (identity.go, content.go, schemas.go)
//	partition.go   a queue for each key, within the bytes that readahead.go allows
//	scheduler.go   ready messages become jobs (job.go), for any free worker
//	handler.go     the chain that every job goes through:
//	rebuild.go       lets a rebuild apply messages again, and mutes their events
//	poison.go        splits a failed batch, and parks what fails (failure.go, probation.go)
//	retry.go         the quick attempts
//	guard.go         waits at the gates, then times one attempt
//	gate.go          pause.go, breaker.go (with probe.go), rate.go and connections.go
//	dedup.go         the transaction with the inbox row; call.go is its form for outside calls,
//	                 whose statements are shared through combiner.go
//	resent.go        skips a resent copy that is older than the handler's start or its inbox rows
//	invoke.go        runs the user's code, and abandons it if it ignores its timeout
//	route.go         the user's middleware and functions
//	parked.go      takes due rows from the inbox, as a second source for the scheduler
//	               (poll.go finds them, hold.go fences them, drain.go serves a user's own router)
//	unrouted.go    keeps what only another version has a route for, and skips the rest
//	               (intake.go holds such a record back until that is known, skips.go counts)
//	saga.go        parks a step that comes before its saga's start
//	peers.go       handlers that share a consumer group, since a route has moved
//	harness.go     takes the clock out of the gates, for package tailracetest
//
// Packages app and middleware are the public ways in.
package consume

// Package simulation runs the real ledger, stager and task runner, and the senders' real planner,
// against a Kafka, files and stores in memory, on virtual time, with faults drawn from a seed.
// It is all tests; docs/reference/guarantees.md says what they check.
//
// One goroutine runs at a time: a job is a coroutine that gives way at each call
// to a port. So a seed always takes the same steps.
package simulation

// Package systemtest holds the tests that run real chunkline processes, on the servers that
// package services selects.
package systemtest

// Package system holds the tests that run real chunkline processes, on the servers that
// package services selects.
package system

// Package systemtest holds the tests that run real chunkline processes, on the servers that
// package services selects. With CHUNKLINE_TEST_FULL=1, TestFilesArriveByteForByte sends the whole
// Go toolchain and a file of 4 GiB, and logs its figures.
package systemtest

// Package upgrade builds the last release from git, and upgrades a running
// pipeline from it to the working tree. Its tests have the build tag "upgrade":
// run them with make test-upgrade.
package upgrade

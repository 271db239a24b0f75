// Package systemd tests the units in deploy/systemd. It starts no service manager.
package systemd

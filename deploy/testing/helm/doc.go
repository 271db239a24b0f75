// Package helm tests the chart against a real Kubernetes API server. Its tests have the build tag
// helm, and `make test-helm` runs them. `make test-kubelet` adds a real node.
package helm

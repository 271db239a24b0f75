// Package compose tests docker-compose.yml and the Prometheus and Grafana settings in deploy/compose.
// The tests that need Docker run only under `make test-compose`.
package compose

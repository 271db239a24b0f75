// Package compose holds the settings that docker-compose.yml mounts into Prometheus and Grafana,
// and the tests of that file. Those that need Docker run under `make test-compose` only.
package compose

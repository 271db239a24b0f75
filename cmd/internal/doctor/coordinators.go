package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"chunkline/coordinator/api"
	"chunkline/coordinator/api/wire"
)

// Coordinators is a cluster, and the pipeline that it should serve.
type Coordinators struct {
	Client *api.Client
	// Pipeline is what a worker would ask for, or nil. Its executors are not compared.
	Pipeline *api.Pipeline
}

// Run checks each node and its clock, the leader, and the pipeline.
func (c Coordinators) Run(ctx context.Context) (findings []Finding) {
	status, err := c.Client.Status(ctx)
	hasLeader := err == nil && status.Leader != ""
	for _, node := range c.Client.Readiness(ctx) {
		k, severity := check{"coordinator", node.URL}, Fail
		if hasLeader {
			severity = Warn
		}
		if node.Err != nil {
			findings = append(findings, k.found(severity, "start it and read its log, or correct --coordinators and the --tls-* flags", "%v", node.Err))
		} else {
			findings = append(findings, k.ok("is ready"))
		}
		if node.Skew != nil {
			findings = append(findings, clock(node.URL, *node.Skew))
		}
	}

	k := check{"cluster", "the coordinators"}
	refusal, _ := errors.AsType[*api.Error](err)
	switch {
	case refusal != nil && (refusal.Status == http.StatusUnauthorized || refusal.Status == http.StatusForbidden):
		return append(findings, k.found(Fail, "give the cluster's --token-file, or --tls-cert and --tls-key", "%v", err))
	case err != nil:
		return append(findings, k.found(Fail, "start the coordinators, or correct --coordinators and the --tls-* flags", "%v", err))
	case !hasLeader:
		return append(findings, k.found(Fail, "start a majority of the nodes, and check that they reach each other at their --peers addresses", "there is no leader"))
	}
	findings = append(findings, k.ok("%s leads; nodes: %d, workers: %d", status.Leader, len(status.Nodes), len(status.Workers)))
	for _, node := range status.Nodes {
		if node.Problem != "" {
			findings = append(findings, k.found(Warn, "start or repair it, or take it out with chunkline cluster remove", "%s", node.Problem))
			status.Problems = slices.DeleteFunc(status.Problems, func(problem string) bool { return problem == node.Problem })
		}
	}
	for _, problem := range status.Problems {
		findings = append(findings, k.found(Warn, "start a worker if none is running; see chunkline status, the workers' logs and Problems in docs/reference/status.md", "%s", problem))
	}
	for _, warning := range status.Warnings {
		findings = append(findings, k.found(Warn, "files still arrive; see Warnings in docs/reference/status.md", "%s", warning))
	}
	for _, f := range api.StoreFindings(status.Workers) {
		findings = append(findings, k.ok("the store, as probed by %s: %s", f.Workers, f.Sentence))
	}
	if c.Pipeline != nil {
		findings = append(findings, comparePipelines(status.Pipeline, *c.Pipeline))
	}
	return findings
}

func comparePipelines(served *api.Pipeline, wanted api.Pipeline) Finding {
	c := check{"pipeline", wanted.Dest}
	if served == nil {
		return c.ok("none is recorded yet; the first worker's will be")
	}
	var differences []string
	for _, field := range []struct{ flag, served, wanted string }{
		{"--topic", strings.Join(slices.Sorted(slices.Values(served.Topics)), ","), strings.Join(wanted.Topics, ",")},
		{"--group", served.Group, wanted.Group},
		{"--dest", served.Dest, wanted.Dest},
		{"--staging", served.Staging, wanted.Staging},
		{"--guarantee", served.Guarantee, wanted.Guarantee},
		{"signatures (--trust)", cmp.Or(served.Signatures, wire.SignaturesOptional), cmp.Or(wanted.Signatures, wire.SignaturesOptional)},
		{"the filter", served.Filter.String(), wanted.Filter.String()},
		{"the executors", cmp.Or(strings.Join(served.Executors, ","), "none"), cmp.Or(strings.Join(wanted.Executors, ","), "none")},
		{"--events-topic", served.EventsTopic, wanted.EventsTopic},
	} {
		if field.served != field.wanted {
			differences = append(differences, fmt.Sprintf("%s %s, not %s", field.flag, field.served, field.wanted))
		}
	}
	if len(differences) > 0 {
		return c.found(Fail, "give the cluster's settings, or change them with chunkline pipeline set", "the cluster has %s", strings.Join(differences, "; "))
	}
	return c.ok("is the one that the cluster serves")
}

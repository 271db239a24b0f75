package coordinator_test

import (
	"encoding/json"
	"flag"
	"net/http"
	"os"
	"reflect"
	"strings"
	"testing"

	"chunkline/cluster"
	"chunkline/coordinator"
	"chunkline/coordinator/api"
	"chunkline/coordinator/api/wire"
)

var update = flag.Bool("update", false, "write openapi.json")

// endpoint is what the document says of a route beyond its types.
type endpoint struct {
	route, id, summary string
	query              []parameter
	request, response  reflect.Type
	requestMedia       string // if it is not JSON
	responseMedia      string

	// A request that the test makes. Without one the route changes the cluster,
	// and has a test of its own.
	target, body string
}

var (
	stringSchema   = &schema{Type: "string"}
	staleParameter = parameter{Name: "stale", Schema: &schema{Type: "boolean"}, Description: "If there is no leader, answer from this node's own copy rather than fail."}
	clusterType    = reflect.TypeFor[api.Cluster]()
)

var endpoints = []endpoint{
	{route: "GET /healthz", id: "alive", summary: "The process is alive", responseMedia: "text/plain", target: "/healthz"},
	{route: "GET /readyz", id: "ready", summary: "The node has a leader, has caught up and has room on its disk", responseMedia: "text/plain", target: "/readyz"},
	{route: "GET /{$}", id: "page", summary: "The status page", responseMedia: "text/html", target: "/"},
	{route: "GET /metrics", id: "metrics", summary: "This node's Prometheus metrics", responseMedia: "text/plain", target: "/metrics"},
	{route: "GET /openapi.json", id: "describe", summary: "This document", responseMedia: "application/json", target: "/openapi.json"},
	{route: "GET /v1/status", id: "status", summary: "The nodes, the workers and the counts of files", response: reflect.TypeFor[api.Status](), target: "/v1/status"},
	{
		route: "GET /v1/files", id: "listFiles", summary: "The newest generation of each path, in the order of the paths or newest first",
		response: reflect.TypeFor[api.Page](), target: "/v1/files?state=published&prefix=a&contains=A&source=&since=2001-01-01T00:00:00Z&order=newest&count=true&after=&limit=5&stale=true",
		query: []parameter{
			{Name: "state", Schema: &schema{Type: "string", Enum: enums[reflect.TypeFor[api.State]()]}},
			{Name: "prefix", Schema: stringSchema, Description: "The beginning of the path."},
			{Name: "contains", Schema: stringSchema, Description: "Any part of the path, whatever its case and accents. A page covers at most 100,000 paths, so it may be empty and still have a next."},
			{Name: "source", Schema: stringSchema, Description: "The sender's name."},
			{Name: "since", Schema: stringSchema, Description: "Only generations that were updated at this time or later, in RFC 3339."},
			{Name: "order", Schema: &schema{Type: "string", Enum: []string{"path", "newest"}}, Description: "By path, which is the default, or with the paths that changed last first."},
			{Name: "count", Schema: &schema{Type: "boolean"}, Description: "Also give the total of the paths that match."},
			{Name: "after", Schema: stringSchema, Description: "The previous page's next."},
			{Name: "limit", Schema: &schema{Type: "integer"}, Description: "100 by default, and at most 1000."},
			staleParameter,
		},
	},
	{route: "GET /v1/files/{path...}", id: "getFile", summary: "One path, with its history; 404 if it is unknown", response: reflect.TypeFor[api.File](), target: "/v1/files/a?stale=true", query: []parameter{staleParameter}},
	{route: "GET /v1/sources", id: "listSources", summary: "The senders", response: reflect.TypeFor[api.Sources](), target: "/v1/sources?stale=false", query: []parameter{staleParameter}},
	{
		route: "POST /v1/replay", id: "replay", summary: "Deliver files again from Kafka",
		request: reflect.TypeFor[api.ReplayRequest](), response: reflect.TypeFor[api.ReplayPage](), target: "/v1/replay", body: `{"path": "a"}`,
	},
	{
		route: "POST /v1/cancel", id: "cancel", summary: "End a path's unfinished generation as failed; 409 if there is none, or its merge may have landed",
		request: reflect.TypeFor[api.CancelRequest](), response: reflect.TypeFor[api.Generation](),
	},
	{
		route: "POST /v1/acknowledge", id: "acknowledge", summary: "Close the open gaps, or forget a silent sender or a gone worker; 409 if there is no such sender or worker",
		request: reflect.TypeFor[api.AcknowledgeRequest](), response: reflect.TypeFor[api.Acknowledged](), target: "/v1/acknowledge", body: `{"gaps": true}`,
	},
	{
		route: "POST /v1/executors", id: "intervene", summary: "Retry or drop failing runs of executors",
		request: reflect.TypeFor[api.Intervention](), response: reflect.TypeFor[api.Intervened](), target: "/v1/executors", body: `{"action": "retry", "all": true}`,
	},
	{
		route: "GET /v1/dead-letters", id: "listDeadLetters", summary: "Where the records lie that were refused for want of a key or a trust entry",
		response: reflect.TypeFor[api.DeadLetters](), target: "/v1/dead-letters",
	},
	{
		route: "POST /v1/dead-letters/retry", id: "retryDeadLetters", summary: "Have such records read and verified again",
		request: reflect.TypeFor[api.RetryRequest](), response: reflect.TypeFor[api.DeadLetters](), target: "/v1/dead-letters/retry",
		body: `{"partitions": [{"topic": "chunkline", "partition": 0, "offsets": [[4, 9]]}]}`,
	},
	{
		route: "PATCH /v1/pipeline", id: "setPipeline", summary: "Change the fields of the pipeline that are given",
		request: reflect.TypeFor[api.Pipeline](), response: reflect.TypeFor[api.Pipeline](), target: "/v1/pipeline", body: `{"guarantee": "at-least-once"}`,
	},
	{route: "GET /v1/cluster", id: "listMembers", summary: "The coordinators, each as it answers now", response: clusterType, target: "/v1/cluster"},
	{
		route: "POST /v1/cluster/members", id: "addMember", summary: "Take a running node a step into the cluster; repeat until it is a voter",
		request: reflect.TypeFor[api.NewMember](), response: clusterType,
	},
	{route: "DELETE /v1/cluster/members/{id}", id: "removeMember", summary: "Take a node out of the cluster, if it is in it", response: clusterType, target: "/v1/cluster/members/other"},
	{
		route: "POST /v1/cluster/leader", id: "transferLeader", summary: "Pass the lead to a member",
		request: reflect.TypeFor[api.NewLeader](), response: clusterType, target: "/v1/cluster/leader", body: `{"id": "c1"}`,
	},
	{route: "GET /v1/cluster/backup", id: "backUp", summary: "A backup of the ledger", responseMedia: "application/octet-stream", target: "/v1/cluster/backup"},
	{
		route: "PUT /v1/cluster/backup", id: "restore", summary: "Replace the ledger with a backup, in a new epoch",
		requestMedia: "application/octet-stream", response: reflect.TypeFor[api.Restored](),
	},
}

// internal lists the routes that are not part of the API.
var internal = []string{
	"GET /assets/{name}", "GET " + cluster.Route, "GET " + cluster.NodeRoute, "POST " + cluster.NodeRoute, "POST /" + wire.WorkerServiceName + "/",
}

type (
	document struct {
		OpenAPI string `json:"openapi"`
		Info    struct {
			Title   string `json:"title"`
			Version string `json:"version"`
		} `json:"info"`
		Paths      map[string]map[string]operation `json:"paths"`
		Components struct {
			Schemas         map[string]*schema `json:"schemas"`
			SecuritySchemes map[string]scheme  `json:"securitySchemes"`
		} `json:"components"`
	}
	scheme struct {
		Type   string `json:"type"`
		Scheme string `json:"scheme"`
	}
	operation struct {
		ID         string                `json:"operationId"`
		Summary    string                `json:"summary"`
		Security   []map[string][]string `json:"security,omitempty"`
		Parameters []parameter           `json:"parameters,omitempty"`
		Body       *payload              `json:"requestBody,omitempty"`
		Responses  map[string]*payload   `json:"responses"`
	}
	parameter struct {
		Name        string  `json:"name"`
		In          string  `json:"in"`
		Required    bool    `json:"required,omitempty"`
		Description string  `json:"description,omitempty"`
		Schema      *schema `json:"schema"`
	}
	payload struct {
		Description string           `json:"description"`
		Content     map[string]media `json:"content"`
	}
	media struct {
		Schema *schema `json:"schema,omitempty"`
	}
)

func (s *schemas) payload(description string, t reflect.Type, mediaType string) *payload {
	switch {
	case t != nil:
		return &payload{description, map[string]media{"application/json": {s.of(t)}}}
	case mediaType != "":
		return &payload{description, map[string]media{mediaType: {}}}
	}
	return nil
}

func (e endpoint) operation(s *schemas, access int) operation {
	op := operation{ID: e.id, Summary: e.summary, Body: s.payload("The request", e.request, e.requestMedia), Responses: map[string]*payload{
		"200": s.payload("Done", e.response, e.responseMedia), "default": s.payload("Why not", reflect.TypeFor[api.Error](), ""),
	}}
	// The last alternative is a coordinator that has no token.
	op.Security = [][]map[string][]string{nil, {{"readToken": {}}, {"clusterToken": {}}, {}}, {{"clusterToken": {}}, {}}}[access]
	if e.request != nil && strings.HasPrefix(e.route, http.MethodPatch) {
		partial := s.object(e.request)
		partial.Required = nil
		op.Body.Content["application/json"] = media{partial}
	}
	if _, name, _ := strings.Cut(strings.TrimRight(e.route, ".}$"), "{"); name != "" {
		op.Parameters = []parameter{{Name: name, In: "path", Required: true, Description: "Percent-encoded.", Schema: stringSchema}}
	}
	for _, p := range e.query {
		p.In = "query"
		op.Parameters = append(op.Parameters, p)
	}
	return op
}

func TestOpenAPIIsCurrent(t *testing.T) {
	s, routes := newSchemas(t), coordinator.Routes()
	d := document{OpenAPI: "3.1.0", Paths: map[string]map[string]operation{}}
	d.Info.Title, d.Info.Version = "chunkline coordinator", "1"
	d.Components.Schemas = s.named
	d.Components.SecuritySchemes = map[string]scheme{"readToken": {"http", "bearer"}, "clusterToken": {"http", "bearer"}}
	for _, e := range endpoints {
		access, served := routes[e.route]
		if delete(routes, e.route); !served {
			t.Errorf("%s is documented and not served", e.route)
		}
		method, path, _ := strings.Cut(strings.NewReplacer("{$}", "", "...", "").Replace(e.route), " ")
		if d.Paths[path] == nil {
			d.Paths[path] = map[string]operation{}
		}
		d.Paths[path][strings.ToLower(method)] = e.operation(s, access)
	}
	for _, route := range internal {
		delete(routes, route)
	}
	for route := range routes {
		t.Errorf("%s is served and not documented", route)
	}

	want := append(must(json.MarshalIndent(d, "", "  "))(t), '\n')
	if *update {
		check(t, os.WriteFile("openapi.json", want, 0o644))
	} else if string(must(os.ReadFile("openapi.json"))(t)) != string(want) {
		t.Error("openapi.json is out of date: run make generate")
	}
}

// A response must be exactly what its documented type encodes to: no field more,
// none fewer, and no null for a list.
func TestHandlersAnswerAsDocumented(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 1)
	join(t, c.api, "w").publish(report("a", 1))

	for _, e := range endpoints {
		if e.target == "" {
			continue
		}
		for _, p := range e.query {
			if !strings.Contains(e.target, p.Name+"=") {
				t.Errorf("%s is not tried with %s", e.route, p.Name)
			}
		}
		method, _, _ := strings.Cut(e.route, " ")
		status, body := c.nodes[0].ask(t, method, e.target, e.body, nil)
		if status != http.StatusOK || body == "" {
			t.Errorf("%s: %d %s", e.route, status, body)
		} else if e.response != nil {
			typed := reflect.New(e.response)
			check(t, json.Unmarshal([]byte(body), typed.Interface()))
			if again := must(json.Marshal(typed.Interface()))(t); string(again) != strings.TrimSpace(body) || hasNilList(typed) {
				t.Errorf("%s answers %s, which is no %s", e.route, body, e.response)
			}
		}
	}
}

func hasNilList(v reflect.Value) bool {
	switch v.Kind() {
	case reflect.Pointer:
		return !v.IsNil() && hasNilList(v.Elem())
	case reflect.Slice:
		return v.IsNil() || v.Len() > 0 && hasNilList(v.Index(0))
	case reflect.Struct:
		for field, value := range v.Fields() {
			if field.IsExported() && (!value.IsZero() || !strings.Contains(field.Tag.Get("json"), ",omit")) && hasNilList(value) {
				return true
			}
		}
	}
	return false
}

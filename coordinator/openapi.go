package coordinator

import (
	_ "embed"
	"net/http"
)

// openAPI is written by TestOpenAPIIsCurrent, from the routes and the API's types.
//
//go:embed openapi.json
var openAPI []byte

func (c *coordinator) describe(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	_, _ = w.Write(openAPI) // the caller has gone
}

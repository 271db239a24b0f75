// Package page is the status page. It is plain files, embedded, that read the
// HTTP API and load nothing from anywhere else.
package page

import (
	"embed"
	"net/http"
)

//go:embed index.html assets
var files embed.FS

// policy lets no inline script run, so that a bug that put a file's name
// into the page as markup could not lead to cross-site scripting.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'"

// Handler serves the page at / and its files below /assets/.
func Handler() http.Handler {
	server := http.FileServerFS(files)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", policy)
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-cache")
		server.ServeHTTP(w, r)
	})
}

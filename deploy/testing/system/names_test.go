package system

import (
	"encoding/json"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"chunkline/coordinator/api"
	"chunkline/deploy/testing/rig"
)

func TestOddNamesArriveUnchanged(t *testing.T) {
	t.Parallel()
	for name, directory := range map[string]bool{"bucket": false, "directory": true} {
		t.Run(name, func(t *testing.T) {
			p := start(t, rig.Config{Workers: 1, Directory: directory})
			inbox, files := t.TempDir(), map[string][]byte{}
			for _, path := range []string{
				"a b/ c ", "a+b", "a b+", "100%", "%2F%41", "%2e%2e/x", "what?x=1&y#z", `"<'>"`, "a;b,c:d@e$f", "[x]{y}*",
				"caf\u00e9", "cafe\u0301", "文件/🙂.txt", "שלום", "-n",
			} {
				files[path] = random(100)
				writeFile(t, inbox, path, files[path])
			}
			must(t, p.Send(p.ctx, inbox))
			multipart := large("large + 100% #1?")
			p.deliver(multipart)
			files[multipart.Path] = multipart.Data

			dest := p.status().Pipeline.Dest
			for path, data := range files {
				p.arrivesAt(path, data)
				// As any HTTP client would ask, with the slashes escaped and not.
				for _, escaped := range []string{url.PathEscape(path), strings.ReplaceAll(url.PathEscape(path), "%2F", "/")} {
					var file api.File
					status, body, err := p.Coordinators[0].Get(p.ctx, "/v1/files/"+escaped)
					must(t, err)
					if status != http.StatusOK || json.Unmarshal([]byte(body), &file) != nil || file.Path != path || file.URL != dest+"/"+path {
						t.Errorf("%s: got %d %s", escaped, status, body)
					}
				}
				page, err := p.API.Files(p.ctx, api.Query{Prefix: path})
				if err != nil || len(page.Files) != 1 || page.Files[0].Path != path {
					t.Errorf("with the prefix %q: got %+v, %v", path, page, err)
				}
			}
		})
	}
}

package cluster

import (
	"slices"
	"strconv"
	"strings"
	"testing"
)

func TestParsePeers(t *testing.T) {
	got := must(ParsePeers([]string{"a=127.0.0.1:7400", " Node_2.x-y=coordinator-2.internal:7400 ", "c=[::1]:7401"}))(t)
	want := []Peer{{"a", "127.0.0.1:7400"}, {"Node_2.x-y", "coordinator-2.internal:7400"}, {"c", "[::1]:7401"}}
	if !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	for _, entry := range []string{
		"", "b", "host:1", "=host:1", "b=host", "b=:1", "b=host:", "b=host:0", "b=host:http", "b=host:65536", "b=http://host:1", "b c=host:1", "é=host:1",
		"a=other:1", "b=first:1",
	} {
		if _, err := ParsePeers([]string{"a=first:1", entry}); err == nil || !strings.Contains(err.Error(), strconv.Quote(entry)) {
			t.Errorf("%q gives %v, want an error that names it", entry, err)
		}
	}
}

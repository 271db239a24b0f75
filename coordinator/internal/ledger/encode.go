package ledger

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"google.golang.org/protobuf/proto"

	"chunkline/source/event"
)

func encode(m proto.Message) []byte { return appendEncoded(nil, m) }

func appendEncoded(b []byte, m proto.Message) []byte {
	b, err := proto.MarshalOptions{Deterministic: true}.MarshalAppend(b, m)
	if err != nil {
		panic(fmt.Sprintf("ledger: state does not encode: %v", err))
	}
	return b
}

// appendEvent appends what json.Marshal makes of e, whose missing chunks must not
// be nil. Every replica does this for every file, and with reflection it would be a fifth
// of their work.
func appendEvent(b []byte, e *event.Event) []byte {
	g := &e.Data
	b = appendText(b, `{"specversion":`, e.SpecVersion)
	b = appendText(b, `,"id":`, e.ID)
	b = appendText(b, `,"type":`, string(e.Type))
	b = appendText(b, `,"source":`, e.Source)
	b = appendText(b, `,"subject":`, e.Subject)
	b = appendTime(b, `,"time":`, e.Time)
	b = appendText(b, `,"datacontenttype":`, e.DataContentType)
	b = appendText(b, `,"data":{"path":`, g.Path)
	b = appendText(b, `,"state":`, string(g.State))
	b = appendText(b, `,"id":`, g.ID)
	b = appendTime(b, `,"created":`, g.Created)
	b = appendTime(b, `,"updated":`, g.Updated)
	b = appendNumber(b, `,"size":`, g.Size)
	b = appendNumber(b, `,"chunks":{"received":`, &g.Chunks.Received)
	b = appendNumber(b, `,"total":`, g.Chunks.Total)
	b = append(b, `,"missing":[`...)
	for i, r := range g.Chunks.Missing {
		if i > 0 {
			b = append(b, ',')
		}
		b = fmt.Appendf(b, "[%d,%d]", r[0], r[1])
	}
	b = appendText(b, `]},"crc64":`, g.CRC64)
	b = appendText(b, `,"sha256":`, g.SHA256)
	b = appendText(b, `,"source":`, g.Source)
	b = appendMeta(b, `,"meta":`, g.Meta)
	b = appendText(b, `,"url":`, g.URL)
	b = appendText(b, `,"worker":`, g.Worker)
	b = appendText(b, `,"reason":`, g.Reason)
	if g.Resendable {
		b = append(b, `,"resendable":true`...)
	}
	if g.Key != "" {
		b = appendText(b, `,"key":`, g.Key)
	}
	if g.Kept != "" {
		b = appendText(b, `,"kept":`, g.Kept)
	}
	if g.Site != "" {
		b = appendText(b, `,"site":`, g.Site)
	}
	if g.Resend != 0 {
		b = appendNumber(b, `,"resend":`, &g.Resend)
	}
	return append(b, "}}"...)
}

// plain are the bytes that json.Marshal leaves as they are, wherever they stand.
var plain = func() (set [256]bool) {
	for c := ' '; c <= '~'; c++ {
		set[c] = c != '"' && c != '\\' && c != '<' && c != '>' && c != '&'
	}
	return set
}()

func appendText(b []byte, before, text string) []byte {
	b = append(b, before...)
	for i := range len(text) {
		if !plain[text[i]] {
			quoted, _ := json.Marshal(text) // every string encodes
			return append(b, quoted...)
		}
	}
	return append(append(append(b, '"'), text...), '"')
}

func appendTime(b []byte, before string, t time.Time) []byte {
	return append(t.AppendFormat(append(append(b, before...), '"'), time.RFC3339Nano), '"')
}

func appendNumber(b []byte, before string, n *int64) []byte {
	if b = append(b, before...); n == nil {
		return append(b, "null"...)
	}
	return strconv.AppendInt(b, *n, 10)
}

func appendMeta(b []byte, before string, meta event.Metadata) []byte {
	if b = append(b, before...); meta == nil {
		return append(b, "null"...)
	}
	b = append(b, '{')
	for i, name := range slices.Sorted(maps.Keys(meta)) {
		if i > 0 {
			b = append(b, ',')
		}
		b = appendText(appendText(b, "", name), ":", meta[name])
	}
	return append(b, '}')
}

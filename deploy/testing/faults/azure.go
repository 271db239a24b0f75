package faults

import (
	"cmp"
	"encoding/base64"
	"encoding/hex"
	"net/http"
	"strings"
)

// classifyAzure describes a request to Azurite by the S3 operation that it stands for. Every file is
// written as blocks and a commit, so OpUploadPart and OpComplete are also those of a small file.
func classifyAzure(r *http.Request) Request {
	query := r.URL.Query()
	request := Request{Size: r.ContentLength, Presigned: query.Has("sig"), Header: r.Header.Clone()}
	_, inAccount, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/")
	request.Bucket, request.Key, _ = strings.Cut(inAccount, "/")
	if id, _ := base64.StdEncoding.DecodeString(query.Get("blockid")); len(id) > 16 && [16]byte(id) != [16]byte{} {
		request.UploadID = hex.EncodeToString(id[:16])
	}
	name, comp := request.Key+query.Get("prefix"), query.Get("comp")
	switch ofUploads := strings.Contains(name, ".chunkline/uploads/"); {
	case strings.Contains(name, ".chunkline/trial/"), strings.HasSuffix(name, ".chunkline/id"):
		request.Op = OpTrial
	case comp == "list" && ofUploads:
		request.Op = OpListUploads
	case comp == "list":
		request.Op = OpList
	case ofUploads:
		request.Op = cmp.Or(map[string]Op{http.MethodPut: OpCreateUpload, http.MethodDelete: OpAbort}[r.Method], OpOther)
	case r.Header.Get("X-Ms-Copy-Source") != "" && comp == "block":
		request.Op = OpCopy
	case comp == "block":
		request.Op = OpUploadPart
	case comp == "blocklist" && r.Method == http.MethodGet:
		request.Op = OpListParts
	case comp == "blocklist", r.Header.Get("X-Ms-Copy-Source") != "":
		request.Op = OpComplete
	case comp != "" || request.Key == "":
		request.Op = OpOther
	default:
		request.Op = cmp.Or(objectOps[r.Method], OpOther)
	}
	return request
}

// Package faults has proxies that tests put before a store, a broker or a coordinator to watch
// and to disturb its traffic. They listen on loopback and speak no TLS.
package faults

import (
	"cmp"
	"net/http"
	"net/url"
	"strconv"
	"strings"
)

// Op is an S3 operation.
type Op string

const (
	OpPut          Op = "put"
	OpGet          Op = "get"
	OpHead         Op = "head"
	OpDelete       Op = "delete"
	OpBulkDelete   Op = "bulk-delete"
	OpList         Op = "list"
	OpCreateUpload Op = "create-upload"
	OpUploadPart   Op = "upload-part"
	OpListParts    Op = "list-parts"
	OpListUploads  Op = "list-uploads"
	OpComplete     Op = "complete"
	OpAbort        Op = "abort"
	OpCopy         Op = "copy" // of an object, or of a part
	// OpTrial is any request about the object with which a worker tries the store, or the one
	// that holds the destination's id. Rules and counts that are meant for files thus pass over it.
	OpTrial Op = "trial"
	OpOther Op = "other" // calls on a bucket itself, tags and the like
)

// Request describes an S3 request that addresses its bucket by path.
type Request struct {
	Op        Op
	Bucket    string
	Key       string // unescaped; empty for a call on the bucket
	UploadID  string
	Part      int         // 0 if the request names none
	Size      int64       // of the body on the wire; -1 if it was not declared
	Presigned bool        // its signature is in the URL
	Header    http.Header // for reading only
}

func classify(r *http.Request) Request {
	if r.Header.Get("X-Ms-Version") != "" {
		return classifyAzure(r)
	}
	query := r.URL.Query()
	request := Request{UploadID: query.Get("uploadId"), Size: r.ContentLength, Presigned: query.Has("X-Amz-Signature"), Header: r.Header.Clone()}
	request.Bucket, request.Key, _ = strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/")
	if part, err := strconv.Atoi(query.Get("partNumber")); err == nil {
		request.Part = part
	}
	switch {
	case request.Bucket == "" || namesSubresource(query):
		request.Op = OpOther
	case strings.Contains(request.Key+query.Get("prefix"), ".chunkline/trial/"), strings.HasSuffix(request.Key, ".chunkline/id"):
		request.Op = OpTrial
	case r.Header.Get("X-Amz-Copy-Source") != "":
		request.Op = OpCopy
	case request.Key == "":
		request.Op = bucketOp(r.Method, query)
	case query.Has("uploadId"):
		request.Op = cmp.Or(uploadOps[r.Method], OpOther)
	case r.Method == http.MethodPost && query.Has("uploads"):
		request.Op = OpCreateUpload
	default:
		request.Op = cmp.Or(objectOps[r.Method], OpOther)
	}
	return request
}

func namesSubresource(query url.Values) bool {
	for name := range query {
		switch name {
		case "acl", "attributes", "cors", "encryption", "legal-hold", "lifecycle", "location",
			"notification", "object-lock", "policy", "replication", "retention", "tagging", "versioning":
			return true
		}
	}
	return false
}

func bucketOp(method string, query url.Values) Op {
	switch {
	case method == http.MethodGet && query.Has("uploads"):
		return OpListUploads
	case method == http.MethodGet:
		return OpList
	case method == http.MethodPost && query.Has("delete"):
		return OpBulkDelete
	}
	return OpOther
}

// uploadOps and objectOps name the requests about an upload and about an object, by method.
var (
	uploadOps = map[string]Op{http.MethodPut: OpUploadPart, http.MethodGet: OpListParts, http.MethodPost: OpComplete, http.MethodDelete: OpAbort}
	objectOps = map[string]Op{http.MethodPut: OpPut, http.MethodGet: OpGet, http.MethodHead: OpHead, http.MethodDelete: OpDelete}
)

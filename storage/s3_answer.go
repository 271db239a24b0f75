package storage

import (
	"bytes"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/minio/minio-go/v7"
)

var errNotS3 = errors.New("the answer is not an S3 store's")

// checkAnswer deals with two answers that minio-go would misread. A refusal
// that names no S3 error, as from a gateway that has lost its route, would pass
// for a missing segment or a forbidden path. An error sent with status 200
// would pass for a success, or for an empty listing.
func checkAnswer(request *http.Request, response *http.Response) error {
	refusal := response.StatusCode >= http.StatusBadRequest && response.StatusCode <= http.StatusMethodNotAllowed
	readsObject := request.Method == http.MethodGet && request.URL.RawQuery == ""
	if request.Method == http.MethodHead || !refusal && (response.StatusCode != http.StatusOK || readsObject) {
		return nil
	}
	text, err := readAnswer(response)
	if err != nil {
		return err
	}
	var failure minio.ErrorResponse
	switch named := xml.Unmarshal(text, &failure) == nil && failure.Code != ""; {
	case refusal && !named:
		return fmt.Errorf("%w: %s", errNotS3, response.Status)
	case !refusal && named:
		response.StatusCode = http.StatusInternalServerError
	}
	return nil
}

// readAnswer returns a body of XML, and leaves it to be read again.
func readAnswer(response *http.Response) ([]byte, error) {
	const limit = 16 << 20 // well over a page of the longest keys
	defer response.Body.Close()
	text, err := io.ReadAll(io.LimitReader(response.Body, limit))
	response.Body = io.NopCloser(bytes.NewReader(text))
	return text, err
}

package kafka

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/aws"

	"chunkline/cmd/internal/config"
	"chunkline/storage/s3"
)

// MSKIAM is the name of Amazon MSK's SASL mechanism.
const MSKIAM = "AWS_MSK_IAM"

var errTooManyConnects = &Problem{
	Cause: errors.New("the broker limits the rate of IAM logins (Too many connects)"),
	Fix:   "this passes; if it lasts, lower --kafka-connect-rate or use larger brokers",
}

func (s *Settings) mskLogin() (sasl.Mechanism, error) {
	// The client signs for the region in the broker's name, or else in these variables.
	for _, broker := range s.Brokers {
		if os.Getenv("AWS_REGION")+os.Getenv("AWS_DEFAULT_REGION") == "" && !strings.Contains(broker, "aws") {
			return nil, fmt.Errorf("--sasl-mechanism: the name %s shows no region to sign for; set AWS_REGION", broker)
		}
	}
	roots, err := config.AWSRoots("")
	if err != nil {
		return nil, err
	}
	ambient, err := s3.Ambient("", roots)
	if err != nil {
		return nil, fmt.Errorf("--sasl-mechanism: %w", err)
	}
	return aws.ManagedStreamingIAM(func(context.Context) (aws.Auth, error) {
		keys, err := s3.Latest(ambient.Credentials)
		if err != nil {
			return aws.Auth{}, &Problem{Cause: errors.New(err.Error()), Fix: "check the source of the AWS credentials"}
		}
		return aws.Auth{AccessKey: keys.AccessKeyID, SecretKey: keys.SecretAccessKey, SessionToken: keys.SessionToken}, nil
	}), nil
}

// mskConn turns MSK's "Too many connects" into a temporary error of the
// connection. MSK sends it with the code of a wrong password, on which the
// client fails the records that it holds and every caller gives up.
//
// It reads only the answer to the first login. Until then the client has one
// small request in flight at a time, each in one Write. A later login that is
// refused is repeated by the client on a new connection.
type mskConn struct {
	net.Conn
	loginSent atomic.Bool
	checked   bool         // only Read uses this and answer
	answer    bytes.Reader // what the client has yet to read of it
}

// NetConn lets the round trip be read from the socket.
func (c *mskConn) NetConn() net.Conn { return c.Conn }

func (c *mskConn) Write(p []byte) (int, error) {
	// A request begins with its size and its key.
	if len(p) >= 6 && !c.loginSent.Load() && kmsg.Key(binary.BigEndian.Uint16(p[4:])) == kmsg.SASLAuthenticate {
		c.loginSent.Store(true)
	}
	return c.Conn.Write(p)
}

func (c *mskConn) Read(p []byte) (int, error) {
	if !c.checked && c.loginSent.Load() {
		c.checked = true
		if err := c.readAnswer(); err != nil {
			return 0, err
		}
	}
	if c.answer.Len() > 0 {
		return c.answer.Read(p)
	}
	return c.Conn.Read(p)
}

func (c *mskConn) readAnswer() error {
	const longestRefusal = 4 << 10
	size := make([]byte, 4)
	if _, err := io.ReadFull(c.Conn, size); err != nil {
		return err
	}
	body := make([]byte, min(binary.BigEndian.Uint32(size), longestRefusal))
	if _, err := io.ReadFull(c.Conn, body); err != nil {
		return err
	}
	if bytes.Contains(body, []byte("Too many connects")) {
		return errTooManyConnects
	}
	c.answer.Reset(slices.Concat(size, body))
	return nil
}

package main

import (
	"encoding/json"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// signedForMSK checks a login with the AWS SDK's signer, which franz-go does not use.
func signedForMSK(t *testing.T, login []byte, keys aws.Credentials) bool {
	var sent struct {
		Host      string `json:"host"`
		Date      string `json:"x-amz-date"`
		Expires   string `json:"x-amz-expires"`
		Signature string `json:"x-amz-signature"`
	}
	if json.Unmarshal(login, &sent) != nil {
		return false
	}
	const emptyBody = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"
	at, _ := time.Parse("20060102T150405Z", sent.Date)
	target := &url.URL{Scheme: "https", Host: sent.Host, Path: "/", RawQuery: "Action=kafka-cluster%3AConnect&X-Amz-Expires=" + sent.Expires}
	request := &http.Request{Method: http.MethodGet, URL: target, Header: http.Header{}}
	signed, _, err := v4.NewSigner().PresignHTTP(t.Context(), keys, request, emptyBody, "kafka-cluster", "eu-west-1", at)
	return err == nil && strings.HasSuffix(signed, "X-Amz-Signature="+sent.Signature)
}

// msk is a broker that takes the IAM login of the keys in the environment.
type msk struct {
	*kfake.Cluster
	attempts atomic.Int32
	// throttled has every second login refused as too many.
	throttled atomic.Bool
}

func useMSK(t *testing.T) *msk {
	sandbox(t)
	ca, server := privateCA(t)
	m := &msk{Cluster: useBroker(t, kfake.TLS(server))}
	keys := aws.Credentials{AccessKeyID: "key", SecretAccessKey: "secret", SessionToken: "token+/="}
	m.ControlKey(kmsg.SASLHandshake.Int16(), func(r kmsg.Request) (kmsg.Response, error, bool) {
		m.KeepControl()
		return r.ResponseKind(), nil, r.(*kmsg.SASLHandshakeRequest).Mechanism == "AWS_MSK_IAM"
	})
	m.ControlKey(kmsg.SASLAuthenticate.Int16(), func(r kmsg.Request) (kmsg.Response, error, bool) {
		m.KeepControl()
		reply := r.ResponseKind().(*kmsg.SASLAuthenticateResponse)
		switch {
		case m.attempts.Add(1)%2 == 1 && m.throttled.Load():
			reply.ErrorCode, reply.ErrorMessage = kerr.SaslAuthenticationFailed.Code, new("[7d0a]: Too many connects")
		case signedForMSK(t, r.(*kmsg.SASLAuthenticateRequest).SASLAuthBytes, keys):
			reply.SASLAuthBytes = []byte(`{"version":"2020_10_22"}`)
		default:
			reply.ErrorCode, reply.ErrorMessage = kerr.SaslAuthenticationFailed.Code, new("[7d0a]: Access denied")
		}
		return reply, nil, true
	})
	t.Setenv("CHUNKLINE_SASL_MECHANISM", "AWS_MSK_IAM")
	t.Setenv("CHUNKLINE_KAFKA_TLS_CA", ca.CertFile)
	t.Setenv("AWS_REGION", "eu-west-1")
	t.Setenv("AWS_ACCESS_KEY_ID", keys.AccessKeyID)
	t.Setenv("AWS_SECRET_ACCESS_KEY", keys.SecretAccessKey)
	t.Setenv("AWS_SESSION_TOKEN", keys.SessionToken)
	return m
}

func TestMSKIAM(t *testing.T) {
	m := useMSK(t)
	wantSent(t)
	if m.attempts.Load() == 0 {
		t.Error("the file was sent without a login")
	}
	t.Setenv("AWS_SECRET_ACCESS_KEY", "wrong")
	wantOneLine(t, exitFailed, "kafka-cluster:Connect", "send", "in")
	t.Setenv("CHUNKLINE_KAFKA_TLS_CA", "")
	wantOneLine(t, exitFailed, "not trusted", "send", "in") // so TLS is implied
	t.Setenv("AWS_ACCESS_KEY_ID", "")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "")
	wantOneLine(t, exitUsage, "AWS_ACCESS_KEY_ID", "send", "in")
}

func TestMSKTooManyConnectsIsRetried(t *testing.T) {
	useMSK(t).throttled.Store(true)
	wantSent(t)
}

func TestMSKRefusalsNameTheIAMAction(t *testing.T) {
	m := useMSK(t)
	m.ControlKey(kmsg.InitProducerID.Int16(), func(r kmsg.Request) (kmsg.Response, error, bool) {
		m.KeepControl()
		reply := r.ResponseKind().(*kmsg.InitProducerIDResponse)
		reply.ErrorCode = kerr.ClusterAuthorizationFailed.Code
		return reply, nil, true
	})
	m.ControlKey(kmsg.Heartbeat.Int16(), func(r kmsg.Request) (kmsg.Response, error, bool) {
		m.KeepControl()
		reply := r.ResponseKind().(*kmsg.HeartbeatResponse)
		reply.ErrorCode = kerr.GroupAuthorizationFailed.Code
		return reply, nil, true
	})
	wantOneLine(t, exitFailed, "kafka-cluster:WriteDataIdempotently", "send", "in")
	status, report, _ := invoke(t, "doctor", "--role=sender")
	if status != exitFailed || !strings.Contains(report, "kafka-cluster:WriteDataIdempotently") {
		t.Errorf("for a sender the doctor ended with %d:\n%s", status, report)
	}
	if status, report, _ = invoke(t, "doctor"); status != exitFailed || !strings.Contains(report, "kafka-cluster:AlterGroup") {
		t.Errorf("for a worker the doctor ended with %d:\n%s", status, report)
	}
}

package kafka

import (
	"context"
	"errors"
	"net"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Intercept returns the options with which a client reaches the brokers as model does, but
// through wrap. failed, if set, is called whenever no connection could be made.
func Intercept(model *kgo.Client, wrap func(inner net.Conn, address string) net.Conn, failed func()) ([]kgo.Opt, error) {
	dial, ok := model.OptValue(kgo.Dialer).(func(ctx context.Context, network, address string) (net.Conn, error))
	if !ok {
		return nil, errors.New("the Kafka client does not tell how it connects")
	}
	return []kgo.Opt{
		kgo.DialTLSConfig(nil), // dial has it already
		kgo.Dialer(func(ctx context.Context, network, address string) (net.Conn, error) {
			inner, err := dial(ctx, network, address)
			if err == nil {
				return wrap(inner, address), nil
			}
			if failed != nil {
				failed()
			}
			return nil, err
		}),
	}, nil
}

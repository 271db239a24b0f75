package main

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"go.etcd.io/bbolt"
)

const endpointsFormat = 1

// endpoints are the ports and the key that must stay the same from one run to the next.
// Raft remembers its peers' addresses, and a user's shell has the rest in its variables.
type endpoints struct {
	Format       int    `json:"format"`
	Kafka        int    `json:"kafka"`
	S3           int    `json:"s3"`
	Coordinators [3]int `json:"coordinators"`
	SecretKey    string `json:"secret_key"`
}

// lock keeps a second process out of the state directory until it is closed.
// bbolt is used for its file lock, which works on every platform.
func lock(state string) (*bbolt.DB, error) {
	if err := os.MkdirAll(state, 0o700); err != nil {
		return nil, err
	}
	db, err := bbolt.Open(filepath.Join(state, "lock"), 0o600, &bbolt.Options{Timeout: 100 * time.Millisecond})
	if err != nil {
		return nil, fmt.Errorf("is another chunkline-dev using %s? %w", filepath.Dir(state), err)
	}
	return db, nil
}

// loadEndpoints reads the endpoints, or on a first run chooses them, with chunkline's default
// ports where they are free.
func loadEndpoints(state string) (endpoints, error) {
	name := filepath.Join(state, "site.json")
	var s endpoints
	data, err := os.ReadFile(name)
	if !errors.Is(err, fs.ErrNotExist) {
		if err = errors.Join(err, json.Unmarshal(data, &s)); err == nil && s.Format != endpointsFormat {
			err = fmt.Errorf("it has format %d and this release reads %d", s.Format, endpointsFormat)
		}
		if err != nil {
			return s, fmt.Errorf("read %s: %w", name, err)
		}
		return s, nil
	}

	s = endpoints{Format: endpointsFormat, Kafka: freePort(9092), S3: freePort(9000), SecretKey: rand.Text()}
	next := 7400
	for i := range s.Coordinators {
		s.Coordinators[i] = freePort(next)
		next = s.Coordinators[i] + 1
	}
	if data, err = json.Marshal(s); err != nil {
		return s, err
	}
	if err := os.WriteFile(name+".new", data, 0o600); err != nil {
		return s, err
	}
	return s, os.Rename(name+".new", name)
}

// freePort returns the first free port from the given one on. If it finds none,
// listening will fail and say why.
func freePort(from int) int {
	for port := from; port < from+90; port++ {
		if listener, err := net.Listen("tcp", loopback(port)); err == nil {
			listener.Close()
			return port
		}
	}
	return from
}

func loopback(port int) string { return net.JoinHostPort("127.0.0.1", strconv.Itoa(port)) }

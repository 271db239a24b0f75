package main

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"go.etcd.io/bbolt"
)

const endpointsFormat = 1

// endpoints are the ports and the key that stay the same from one run to the next.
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

// loadEndpoints returns the endpoints of this run, and saves them. A port is that of its flag, or else that of the last
// run, or else chunkline's default or the next that is free.
func loadEndpoints(state string, f flags) (endpoints, error) {
	name := filepath.Join(state, "site.json")
	s := endpoints{Format: endpointsFormat, SecretKey: rand.Text()}
	data, err := os.ReadFile(name)
	if !errors.Is(err, fs.ErrNotExist) {
		s = endpoints{}
		if err = errors.Join(err, json.Unmarshal(data, &s)); err == nil && s.Format != endpointsFormat {
			err = fmt.Errorf("it has format %d and this release reads %d", s.Format, endpointsFormat)
		}
		if err != nil {
			return s, fmt.Errorf("read %s: %w", name, err)
		}
	}
	s.Kafka, s.S3 = cmp.Or(int(f.KafkaPort), s.Kafka), cmp.Or(int(f.S3Port), s.S3)
	if err := s.takeCoordinators(f.CoordinatorPorts); err != nil {
		return s, fmt.Errorf("--coordinator-ports: %w", err)
	}
	if err := s.tryPorts(); err != nil {
		return s, err
	}
	if data, err = json.Marshal(s); err != nil {
		return s, err
	}
	if err := os.WriteFile(name+".new", data, 0o600); err != nil {
		return s, err
	}
	return s, os.Rename(name+".new", name)
}

func (s *endpoints) takeCoordinators(given []uint16) error {
	var ports [3]int
	switch len(given) {
	case 0:
		return nil
	case 1:
		ports = [3]int{int(given[0]), int(given[0]) + 1, int(given[0]) + 2}
	case len(ports):
		ports = [3]int{int(given[0]), int(given[1]), int(given[2])}
	default:
		return fmt.Errorf("takes one port or three, and was given %d", len(given))
	}
	switch was := s.Coordinators; {
	case slices.Contains(given, 0):
		return errors.New("0 is no port")
	case was[0] != 0 && was != ports:
		return fmt.Errorf("the coordinators in this --dir know each other at %d,%d,%d; other ports need another --dir", was[0], was[1], was[2])
	}
	s.Coordinators = ports
	return nil
}

// tryPorts fails unless the ports that are set are free and differ, and then chooses the others.
func (s *endpoints) tryPorts() error {
	type use struct {
		port *int
		flag string
		from int
	}
	uses := []use{{&s.Kafka, "kafka-port", 9092}, {&s.S3, "s3-port", 9000}}
	for i := range s.Coordinators {
		uses = append(uses, use{&s.Coordinators[i], "coordinator-ports", 7400})
	}
	slices.SortStableFunc(uses, func(a, b use) int { return *b.port - *a.port }) // those that are set come first
	for _, u := range uses {
		listener, err := net.Listen("tcp", loopback(cmp.Or(*u.port, u.from)))
		for port := u.from + 1; err != nil && *u.port == 0 && port < u.from+90; port++ {
			listener, err = net.Listen("tcp", loopback(port))
		}
		if err != nil {
			return fmt.Errorf("--%s: %w", u.flag, err)
		}
		defer listener.Close() // it keeps the port from the other uses
		*u.port = int(netip.MustParseAddrPort(listener.Addr().String()).Port())
	}
	return nil
}

func loopback(port int) string { return net.JoinHostPort("127.0.0.1", strconv.Itoa(port)) }

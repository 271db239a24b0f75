package main

import (
	"net"
	"strings"
	"testing"

	"chunkline/deploy/testing/services"
)

func TestPortsComeFromFlagsAndAreKept(t *testing.T) {
	var free [6]uint16
	for i := range free {
		port, err := services.FreePort()
		if err != nil {
			t.Fatal(err)
		}
		free[i] = uint16(port)
	}
	state, given := t.TempDir(), flags{KafkaPort: free[0], S3Port: free[1], CoordinatorPorts: free[2:5]}
	refused := func(want string, f flags) {
		t.Helper()
		if _, err := loadEndpoints(state, f); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: got %v, want %q", f, err, want)
		}
	}
	taken, err := net.Listen("tcp", loopback(int(free[5])))
	if err != nil {
		t.Fatal(err)
	}
	// A first run that fails fixes no port.
	refused("--coordinator-ports: listen", flags{KafkaPort: free[0], S3Port: free[1], CoordinatorPorts: free[3:6]})
	refused("one port or three", flags{CoordinatorPorts: free[:2]})
	taken.Close()

	first, err := loadEndpoints(state, given)
	if err != nil || first.Kafka != int(free[0]) || first.S3 != int(free[1]) || first.Coordinators[2] != int(free[4]) {
		t.Fatalf("got %+v, %v for %+v", first, err, given)
	}
	refused("other ports need another --dir", flags{CoordinatorPorts: free[3:6]})
	first.Kafka = int(free[5])
	if later, err := loadEndpoints(state, flags{KafkaPort: free[5]}); err != nil || later != first {
		t.Errorf("got %+v, %v; want %+v", later, err, first)
	}
}

//go:build helm

package helm

import (
	"encoding/binary"
	"encoding/json"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
)

type endpointSlice struct {
	Metadata  metadata
	Endpoints []struct {
		Hostname   string
		Addresses  []netip.Addr
		Conditions struct{ Ready bool }
	}
}

// serveDNS answers for the pods of headless services from their ready endpoints, as a cluster's DNS server does.
func (r release) serveDNS(address string) {
	socket := must(net.ListenPacket("udp", net.JoinHostPort(address, "53")))
	r.t.Cleanup(func() { socket.Close() })
	go func() {
		for {
			query := make([]byte, 1500)
			n, client, err := socket.ReadFrom(query)
			if err != nil {
				return
			}
			go socket.WriteTo(r.answer(query[:n]), client) //nolint:errcheck // the client asks again
		}
	}()
}

// answer takes a query with one question, laid out as in RFC 1035.
func (r release) answer(query []byte) []byte {
	const header, typeA, serverFailure, noSuchName = 12, 1, 2, 3
	var name []string
	end := header
	for ; query[end] != 0; end += 1 + int(query[end]) {
		name = append(name, string(query[end+1:][:query[end]]))
	}
	reply := slices.Concat(query[:2], []byte{0x85, 0x80, 0, 1, 0, 0, 0, 0, 0, 0}, query[header:end+5])
	switch address, err := r.resolve(strings.Join(name, ".")); {
	case err != nil:
		reply[3] |= serverFailure
	case !address.IsValid():
		reply[3] |= noSuchName
	case binary.BigEndian.Uint16(query[end+1:]) == typeA:
		reply[7] = 1
		// The record points to the question's name, and has the class IN and no time to live.
		reply = slices.Concat(reply, []byte{0xc0, header, 0, typeA, 0, 1, 0, 0, 0, 0, 0, 4}, address.AsSlice())
	}
	return reply
}

func (r release) resolve(name string) (netip.Addr, error) {
	answer, err := plane.call(http.MethodGet, r.path("discovery.k8s.io/v1", "endpointslices?resourceVersion=0"), nil)
	if err != nil {
		return netip.Addr{}, err
	}
	var all list[endpointSlice]
	err = json.Unmarshal(answer, &all)
	for _, slice := range all.Items {
		domain := slice.Metadata.Labels["kubernetes.io/service-name"] + "." + r.namespace + ".svc.cluster.local"
		for _, endpoint := range slice.Endpoints {
			if endpoint.Conditions.Ready && name == endpoint.Hostname+"."+domain {
				return endpoint.Addresses[0], nil
			}
		}
	}
	return netip.Addr{}, err
}

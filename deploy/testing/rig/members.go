package rig

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"chunkline/coordinator/api"
	"chunkline/deploy/testing/services"
)

// Peers is the node's --peers.
func (c *Coordinator) Peers() string { return c.args[slices.Index(c.args, "--peers")+1] }

// Peer is the node's own entry in its --peers.
func (c *Coordinator) Peer() string {
	peers := strings.Split(c.Peers(), ",")
	return peers[slices.IndexFunc(peers, func(p string) bool { return strings.HasPrefix(p, c.ID+"=") })]
}

// AddFlags gives the node further flags from its next start on.
func (c *Coordinator) AddFlags(flags ...string) { c.args = Override(c.args, flags) }

// AddCoordinator starts a node on an empty directory, with the newest node's peers and itself, by
// the name localhost. It is no member until it is added. Nothing else may be using the pipeline.
func (p *Pipeline) AddCoordinator() (*Coordinator, error) {
	addr, err := services.FreeAddr()
	if err != nil {
		return nil, err
	}
	id := fmt.Sprintf("c%d", len(p.Coordinators)+1)
	peers := p.Coordinators[len(p.Coordinators)-1].Peers() + "," + id + "=" + strings.Replace(addr, "127.0.0.1", "localhost", 1)
	c := &Coordinator{ID: id, Server: Server{"http://" + addr}, DataDir: filepath.Join(p.Dir, id), pipeline: p}
	c.args = Override([]string{"coordinator", "--id", id, "--data-dir", c.DataDir, "--listen", addr, "--peers", peers}, p.config.CoordinatorFlags)
	p.Coordinators = append(p.Coordinators, c)
	if err := c.Restart(); err != nil {
		return nil, err
	}
	return c, p.Reconnect(api.Credentials{})
}

// Reconnect makes API anew, and with TLS turns the coordinators' URLs to https. Nothing else may be
// using the pipeline.
func (p *Pipeline) Reconnect(credentials api.Credentials) (err error) {
	if credentials.TLS != nil {
		for _, c := range p.Coordinators {
			c.URL = strings.Replace(c.URL, "http:", "https:", 1)
		}
	}
	p.API.Close()
	p.API, err = credentials.NewClient(p.urls())
	return err
}

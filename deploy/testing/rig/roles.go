package rig

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"slices"
	"strings"

	"chunkline/coordinator/api"
	"chunkline/deploy/testing/faults"
	"chunkline/deploy/testing/services"
)

// Server is where a process answers HTTP.
type Server struct{ URL string }

// Get returns the status and the body of the answer for a route, such as /readyz.
func (s Server) Get(ctx context.Context, route string) (status int, body string, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, s.URL+route, nil)
	if err != nil {
		return 0, "", err
	}
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, "", err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	return response.StatusCode, string(text), err
}

// Coordinator is a node, across its restarts.
type Coordinator struct {
	*Process // the latest, which Restart replaces
	Server
	ID      string
	DataDir string

	pipeline *Pipeline
	args     []string
}

// Restart kills the node if it is running, and starts it on the same port and directory. No other
// goroutine may be using this node's Process meanwhile.
func (c *Coordinator) Restart() error {
	if c.Process != nil {
		c.Kill()
	}
	process, err := c.pipeline.Spawn(c.ID, c.pipeline.config.Program, nil, c.args...)
	if err == nil {
		c.Process = process
	}
	return err
}

func (p *Pipeline) startCoordinators() (err error) {
	if p.config.ProxyPeers {
		p.Peers = new(faults.Peers)
	}
	var peers []string
	for i := range p.config.Coordinators {
		addr, err := services.FreeAddr()
		if err != nil {
			return err
		}
		id := fmt.Sprintf("c%d", i+1)
		c := &Coordinator{ID: id, Server: Server{"http://" + addr}, DataDir: filepath.Join(p.Dir, id), pipeline: p}
		c.args = []string{"coordinator", "--id", id, "--data-dir", c.DataDir, "--listen", addr}
		if p.Peers != nil {
			if addr, err = p.Peers.Add(id, addr); err != nil {
				return err
			}
		}
		p.Coordinators, peers = append(p.Coordinators, c), append(peers, id+"="+addr)
	}
	for _, c := range p.Coordinators {
		c.args = Override(c.args, []string{"--peers", strings.Join(peers, ",")}, p.config.CoordinatorFlags)
		if err := c.Restart(); err != nil {
			return err
		}
	}
	p.API, err = api.NewClient(p.urls())
	return err
}

func (p *Pipeline) urls() (urls []string) {
	for _, c := range p.Coordinators {
		urls = append(urls, c.URL)
	}
	return urls
}

// Worker is a worker's process, and where it serves its health.
type Worker struct {
	*Process
	Server
}

// AddWorker starts a worker, with flags that override those of the Config. It does not wait for it.
func (p *Pipeline) AddWorker(flags ...string) (*Worker, error) {
	return p.AddWorkerUnder(nil, flags...)
}

// AddWorkerUnder is AddWorker through a command that ends by executing its further arguments.
func (p *Pipeline) AddWorkerUnder(wrapper []string, flags ...string) (*Worker, error) {
	addr, err := services.FreeAddr()
	if err != nil {
		return nil, err
	}
	p.workersMu.Lock()
	defer p.workersMu.Unlock()
	args := slices.Concat(wrapper, Override([]string{p.config.Program, "worker", "--listen", addr}, p.config.WorkerFlags, flags))
	process, err := p.Spawn(fmt.Sprintf("w%d", len(p.workers)+1), args[0], p.env(), args[1:]...)
	if err != nil {
		return nil, err
	}
	w := &Worker{process, Server{"http://" + addr}}
	p.workers = append(p.workers, w)
	return w, nil
}

// Workers lists those that are running or frozen, the oldest first.
func (p *Pipeline) Workers() []*Worker {
	p.workersMu.Lock()
	defer p.workersMu.Unlock()
	return slices.DeleteFunc(slices.Clone(p.workers), func(w *Worker) bool { return !w.Running() })
}

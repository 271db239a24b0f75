package rig

import (
	"os"
	"path/filepath"
)

// Shell starts a script in the pipeline's directory, with its settings in the environment and
// chunkline on the path. The script ends at the first command that fails.
func (p *Pipeline) Shell(script string) (*Process, error) {
	path := "PATH=" + filepath.Dir(p.config.Program) + string(filepath.ListSeparator) + os.Getenv("PATH")
	return p.spawn("sh", "/bin/sh", append(p.env(), path), []string{"-ec", script}, true)
}

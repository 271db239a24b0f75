package scan

import (
	"errors"
	"io/fs"
	"iter"
	"os"
	"slices"

	"chunkline/source/chunk"
	"chunkline/source/internal/model"
)

// Node is a name in a tree: a file, a directory, a link, or something else.
type Node struct {
	model.File
	Type   fs.FileMode
	Target string // of a link
	// Err is why it could not be examined. Nothing below it follows.
	Err error
}

// Nodes yields all that the filter takes of the tree, in the order of a manifest. It follows no link but the root
// itself. admit says why a name cannot be sent, and enter, which may be nil, is called before a directory is listed.
func (t Tree) Nodes(admit func(name string) error, enter func(dir string)) iter.Seq[Node] {
	return func(yield func(Node) bool) {
		n := Node{File: t.File("."), Type: fs.ModeDir}
		root, err := os.OpenRoot(t.Root)
		if err != nil {
			n.Err = Cause(err)
			yield(n)
			return
		}
		defer root.Close()
		nodeWalk{t, admit, enter, yield}.directory(root, n)
	}
}

type nodeWalk struct {
	Tree
	admit func(string) error
	enter func(string)
	yield func(Node) bool
}

func (w nodeWalk) directory(dir *os.Root, n Node) bool {
	if w.enter != nil {
		w.enter(n.Name)
	}
	names, info, err := listRoot(dir)
	if err != nil {
		n.Err = Cause(err)
		return w.yield(n)
	}
	if n.Version = versionOf(info); !w.yield(n) {
		return false
	}
	name, path := n.Name+"/", n.Path+"/"
	if n.Name == "." {
		if name = ""; w.Prefix == "" {
			path = ""
		}
	}
	for _, base := range names {
		if base != chunk.Reserved && !w.node(dir, base, Node{File: model.File{Root: w.Root, Name: name + base, Path: path + base}}) {
			return false
		}
	}
	return true
}

func listRoot(dir *os.Root) ([]string, fs.FileInfo, error) {
	file, err := dir.Open(".")
	if err != nil {
		return nil, nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, nil, err
	}
	names, err := file.Readdirnames(0)
	slices.Sort(names)
	return names, info, err
}

func (w nodeWalk) node(parent *os.Root, base string, n Node) bool {
	info, err := parent.Lstat(base)
	if model.IsNotExist(err) || !w.Filter.Matches(n.Name, err != nil || info.IsDir()) || err == nil && info.IsDir() && w.isOwnDir(n.Name, info) {
		return true
	}
	if err == nil {
		n.Type, n.Version, err = info.Mode().Type(), versionAt(n.Local(), info), w.admit(n.Name)
	}
	switch {
	case err != nil:
	case n.Type == fs.ModeSymlink:
		n.Target, err = parent.Readlink(base)
	case n.Type == 0 && n.Version.Size > chunk.MaxFileSize:
		err = check(n.File, info)
	case n.Type.IsDir():
		var dir *os.Root
		if dir, err = parent.OpenRoot(base); err == nil {
			defer dir.Close()
			return w.directory(dir, n)
		}
	}
	n.Err = Cause(err)
	return errors.Is(err, fs.ErrNotExist) || w.yield(n)
}

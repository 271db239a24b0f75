package dir

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
)

// URL returns the URL of a directory's absolute name. On Windows, C:\DIR is file:///C:/DIR, and \\SERVER\SHARE is
// file://SERVER/SHARE.
func URL(name string) string {
	name = strings.TrimSuffix(filepath.ToSlash(filepath.Clean(name)), "/")
	if strings.HasPrefix(name, "//") {
		return "file:" + name
	}
	return "file:///" + strings.TrimPrefix(name, "/")
}

// ParseURL is the reverse of URL. The path is taken as written, with no percent-decoding.
func ParseURL(url string) (name string, err error) {
	rest, isFile := strings.CutPrefix(url, "file://")
	form, system := "file:///DIR, with three slashes and an absolute path", "/"
	if name = rest; runtime.GOOS == "windows" {
		form, system = "file:///C:/DIR or file://SERVER/SHARE/DIR", os.Getenv("SystemDrive")+`\`
		name = windowsName(rest)
	}
	switch name = filepath.Clean(name); {
	case !isFile || !filepath.IsAbs(name):
		return "", fmt.Errorf("%q is not of the form %s", url, form)
	case strings.EqualFold(name, system):
		return "", fmt.Errorf("%q would let senders write anywhere: name a directory below the root", url)
	}
	return name, nil
}

// windowsName takes what follows file:// in a URL. It also reads the spellings file://C:/DIR and file:////SERVER/SHARE.
func windowsName(rest string) string {
	switch name := strings.TrimLeft(rest, "/"); {
	case len(name) > 1 && name[1] == ':':
		return name + "/" // a drive alone would mean its current directory
	case len(rest)-len(name) == 1, !strings.Contains(strings.TrimRight(name, "/"), "/"): // it lacks a drive, or a share
		return ""
	default:
		return "//" + name
	}
}

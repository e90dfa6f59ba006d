package storage

import (
	"strings"
	"unicode/utf8"

	"github.com/zarrjournal/zarrjournal/fault"
)

const (
	maxNameBytes = 255
	maxKeyBytes  = 1024
)

// CheckKey fails with fault.Invalid for a key that could leave its area, or that some storage cannot hold.
func CheckKey(key string) error {
	switch {
	case len(key) > maxKeyBytes:
		return fault.Invalid.Errorf("the key %.60q... has %d bytes, and the limit is %d", key, len(key), maxKeyBytes)
	case !utf8.ValidString(key):
		return fault.Invalid.Errorf("the key %q is not valid UTF-8", key)
	case strings.ContainsAny(key, "\x00\\"):
		return fault.Invalid.Errorf("the key %q holds a NUL or a backslash: separate names with /", key)
	}
	for name := range strings.SplitSeq(key, "/") {
		if name == "" || name == "." || name == ".." {
			return fault.Invalid.Errorf(`the key %q has a name that is empty, "." or ".."`, key)
		}
		if len(name) > maxNameBytes {
			return fault.Invalid.Errorf("the key %.60q... has a name of %d bytes, and the limit is %d", key, len(name), maxNameBytes)
		}
	}
	return nil
}

// FolderPrefix checks a folder's name, as List and Children take it, and returns what its keys start with.
func FolderPrefix(folder string) (string, error) {
	if folder == "" {
		return "", nil
	}
	folder = strings.TrimSuffix(folder, "/")
	return folder + "/", CheckKey(folder)
}

// CheckCreateKey is CheckKey for [Store.Create], whose keys have a folder of their own.
func CheckCreateKey(key string) error {
	if !strings.Contains(key, "/") {
		return fault.Invalid.Errorf("cannot create %q: it needs a folder of its own", key)
	}
	return CheckKey(key)
}

// StageFolder is the journal's folder that has one folder for each publisher.
const StageFolder = "stage"

// StageKey checks a publisher's name and returns the key of its folder.
func StageKey(name string) (string, error) {
	if strings.Contains(name, "/") {
		return "", fault.Invalid.Errorf("the stage name %q holds a /", name)
	}
	key := StageFolder + "/" + name
	return key, CheckKey(key)
}

// Fenced returns the error of a publisher whose stage is gone.
func Fenced(location string) error {
	return fault.Unavailable.Errorf("another process has taken over %s, or its journal was removed", location)
}

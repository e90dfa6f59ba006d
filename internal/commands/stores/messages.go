package stores

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/zarrjournal/zarrjournal/internal/owner"
)

// keepMessages is how long a file of messages outlasts its last line.
const keepMessages = 30 * 24 * time.Hour

// messagesPrefix starts the name of each file in which a journald of this user kept its messages about a store.
func messagesPrefix(location string) (string, error) {
	state, err := owner.StatePath(location)
	return filepath.Join(filepath.Dir(state), "messages", filepath.Base(state)+"-"), err
}

// CreateMessages makes the file for the messages of a journald that nobody watches, and removes old ones.
func CreateMessages(location string) (*os.File, error) {
	prefix, err := messagesPrefix(location)
	if err != nil {
		return nil, err
	}
	folder := filepath.Dir(prefix)
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return nil, err
	}
	go removeOldMessages(folder)
	return os.CreateTemp(folder, fmt.Sprintf("%s%s-*.log", filepath.Base(prefix), time.Now().UTC().Format("20060102T150405")))
}

// removeOldMessages is housekeeping, so it leaves what fails for the next time.
func removeOldMessages(folder string) {
	entries, _ := os.ReadDir(folder)
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > keepMessages {
			_ = os.Remove(filepath.Join(folder, entry.Name()))
		}
	}
}

// LastMessages returns the newest file in which such a journald has said something about a store, or "".
func LastMessages(location string) (last string) {
	prefix, err := messagesPrefix(location)
	if err != nil {
		return ""
	}
	entries, _ := os.ReadDir(filepath.Dir(prefix)) // The folder is absent until the first such journald.
	for _, entry := range entries {
		name := filepath.Join(filepath.Dir(prefix), entry.Name())
		if info, err := entry.Info(); err == nil && info.Size() > 0 && strings.HasPrefix(name, prefix) {
			last = name
		}
	}
	return last
}

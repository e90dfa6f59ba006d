// Package scratch makes what a process needs in the temporary folder, so that nothing piles up there
// when processes are killed. Nothing in it is durable.
package scratch

import (
	"errors"
	"fmt"
	"os"
)

// File returns an empty file without a name. Its space is freed when the last process closes it or ends.
func File() (*os.File, error) {
	file, err := FileIn(os.TempDir())
	if err != nil {
		return nil, fmt.Errorf("making a temporary file (TMPDIR says where): %w", err)
	}
	return file, nil
}

// FileIn is [File] on the disk of another folder.
func FileIn(folder string) (*os.File, error) {
	file, err := os.CreateTemp(folder, "zarrjournal-")
	if err != nil {
		return nil, err
	}
	if err := os.Remove(file.Name()); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

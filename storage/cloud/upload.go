package cloud

import (
	"bytes"
	"crypto/md5"
	"encoding/base64"
	"hash"
	"io"
	"os"

	"github.com/zarrjournal/zarrjournal/internal/base/scratch"
)

// memoryLimit is the most that an upload holds in memory: enough for a spool's frame. A shard can be far larger.
const memoryLimit = 5 << 20

// upload holds what is to be stored, so that a request can state its size and checksum, and be repeated.
type upload struct {
	size   int64
	digest hash.Hash
	memory []byte
	spill  *os.File
}

func uploadOf(data []byte) *upload {
	u := &upload{size: int64(len(data)), digest: md5.New(), memory: data}
	u.digest.Write(data)
	return u
}

func (u *upload) Write(p []byte) (n int, err error) {
	if u.spill == nil && len(u.memory)+len(p) > memoryLimit {
		if u.spill, err = scratch.File(); err != nil {
			return 0, err
		}
		if _, err := u.spill.Write(u.memory); err != nil {
			return 0, err
		}
		u.memory = nil
	}
	u.size += int64(len(p))
	u.digest.Write(p)
	if u.spill != nil {
		return u.spill.Write(p)
	}
	u.memory = append(u.memory, p...)
	return len(p), nil
}

func (u *upload) close() {
	if u.spill != nil {
		_ = u.spill.Close()
	}
}

func (u *upload) reader() *io.SectionReader {
	if u.spill != nil {
		return io.NewSectionReader(u.spill, 0, u.size)
	}
	return io.NewSectionReader(bytes.NewReader(u.memory), 0, u.size)
}

func (u *upload) md5() []byte       { return u.digest.Sum(nil) }
func (u *upload) md5Base64() string { return base64.StdEncoding.EncodeToString(u.md5()) }

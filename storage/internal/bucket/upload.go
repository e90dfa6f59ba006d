package bucket

import (
	"bytes"
	"cmp"
	"crypto/md5"
	"encoding/base64"
	"encoding/hex"
	"hash"
	"io"
	"os"

	"github.com/zarrjournal/zarrjournal/internal/base/scratch"
)

// memoryLimit is the most that an upload holds in memory: enough for a spool's frame. A shard can be far larger.
const memoryLimit = 5 << 20

// Upload holds what is to be stored, so that a request can state its size and checksum, and be repeated.
type Upload struct {
	Size   int64
	stamp  string // that of the object which this is a copy of, if any
	digest hash.Hash
	memory []byte
	spill  *os.File
}

func uploadOf(data []byte) *Upload {
	u := &Upload{Size: int64(len(data)), digest: md5.New(), memory: data}
	u.digest.Write(data)
	return u
}

func (u *Upload) Write(p []byte) (n int, err error) {
	if u.spill == nil && len(u.memory)+len(p) > memoryLimit {
		if u.spill, err = scratch.File(); err != nil {
			return 0, err
		}
		if _, err := u.spill.Write(u.memory); err != nil {
			return 0, err
		}
		u.memory = nil
	}
	u.Size += int64(len(p))
	u.digest.Write(p)
	if u.spill != nil {
		return u.spill.Write(p)
	}
	u.memory = append(u.memory, p...)
	return len(p), nil
}

func (u *Upload) close() {
	if u.spill != nil {
		_ = u.spill.Close()
	}
}

// Reader returns the contents from their start.
func (u *Upload) Reader() *io.SectionReader {
	if u.spill != nil {
		return io.NewSectionReader(u.spill, 0, u.Size)
	}
	return io.NewSectionReader(bytes.NewReader(u.memory), 0, u.Size)
}

// MD5 returns the hash of the contents.
func (u *Upload) MD5() []byte { return u.digest.Sum(nil) }

// MD5Base64 returns the hash as headers give it.
func (u *Upload) MD5Base64() string { return base64.StdEncoding.EncodeToString(u.MD5()) }

// Stamp returns the stamp that the object should carry.
func (u *Upload) Stamp() string { return cmp.Or(u.stamp, hex.EncodeToString(u.MD5())) }

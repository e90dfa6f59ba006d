package web

import (
	"io"
	"net/http"

	pool "github.com/libp2p/go-buffer-pool"
)

// checkedResponse keeps a failed read from passing for a success, which [http.ServeContent] leaves to
// the client. The status is held back until the first bytes are read. A later failure breaks the connection.
type checkedResponse struct {
	http.ResponseWriter
	conn    *joiningConn
	piece   int
	status  int
	begun   bool
	failure error
}

func (c *checkedResponse) WriteHeader(status int) { c.status = status }

func (c *checkedResponse) begin() {
	if !c.begun {
		c.begun = true
		c.ResponseWriter.WriteHeader(c.status)
	}
}

func (c *checkedResponse) Write(data []byte) (n int, err error) {
	write := func() (err error) {
		c.begin()
		n, err = c.ResponseWriter.Write(data)
		return err
	}
	if c.begun || c.conn == nil {
		err = write()
	} else {
		err = c.conn.join(write)
	}
	return n, err
}

// ReadFrom is what [io.Copy] calls.
func (c *checkedResponse) ReadFrom(source io.Reader) (sent int64, _ error) {
	buffer := pool.Get(c.piece)
	defer pool.Put(buffer)
	for {
		n, err := source.Read(buffer)
		if err != nil && err != io.EOF { //nolint:errorlint // a failure that wraps EOF is no end
			c.failure = err
			return sent, err
		}
		n, writeErr := c.Write(buffer[:n])
		if sent += int64(n); writeErr != nil || err != nil {
			return sent, writeErr
		}
	}
}

// finish ends the response, and reports what it amounted to.
func (c *checkedResponse) finish(report func(status int)) {
	switch {
	case c.failure == nil:
		c.begin()
		report(c.status)
	case !c.begun:
		report(fail(c.ResponseWriter, c.failure))
	default:
		report(judge(c.failure))
		panic(http.ErrAbortHandler) // net/http's way to break off a response
	}
}

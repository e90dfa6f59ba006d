package stores

import (
	"encoding/json"
	"io"

	"github.com/zarrjournal/zarrjournal/internal/owner"
	"github.com/zarrjournal/zarrjournal/internal/service/wire"
)

// endpoint is what a gRPC client needs. Certificate and ServerName are empty for plain text.
type endpoint struct {
	Location    string `json:"location"`
	Target      string `json:"target"`
	Token       string `json:"token"`
	Certificate string `json:"certificate"`
	ServerName  string `json:"server_name"`
	// PID is left out where the server's process cannot be seen from here.
	PID int `json:"pid,string,omitempty"`
}

// PrintEndpoint writes a line of JSON that tells a client how to reach a server by a route.
func PrintEndpoint(out io.Writer, location string, record *owner.Record, route wire.Route) error {
	found := endpoint{Location: location, Target: route.Target(), Token: record.Token}
	if route.Certificate != nil {
		found.Certificate, found.ServerName = record.Certificate, route.ServerName()
	}
	if record.SharesPIDs() {
		found.PID = record.PID
	}
	return json.NewEncoder(out).Encode(found)
}

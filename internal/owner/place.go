package owner

import (
	"cmp"
	"os"
	"sync"
)

// Place says what two processes can see of each other. A host name cannot: containers share one or make
// one up, and a laptop's changes with the network. Each field is only ever compared for equality.
type Place struct {
	// Host is one run of a kernel, and one network in it. Processes there share Unix sockets and loopback.
	Host string `json:"host"`
	// Processes is a namespace of process ids, and Mounts one of paths.
	Processes string `json:"processes"`
	Mounts    string `json:"mounts"`
}

// here is this process's place. The host name stands in where the system does not tell.
var here = sync.OnceValue(func() Place {
	place := systemPlace()
	name, _ := os.Hostname()
	place.Host = cmp.Or(place.Host, name)
	return place
})

// Local reports whether the owner runs on this host. Its socket may still be in a private temporary folder.
func (r *Record) Local() bool {
	if r.Place == (Place{}) { // Format 1 recorded only the name.
		name, err := os.Hostname()
		return err == nil && name == r.Host
	}
	return r.Place.Host == here().Host
}

// SharesPIDs reports whether the owner's process id means the same process here.
func (r *Record) SharesPIDs() bool {
	return r.Local() && (r.Place == Place{} || r.Place.Processes == here().Processes)
}

func (r *Record) sharesPaths() bool {
	return r.Local() && (r.Place == Place{} || r.Place.Mounts == here().Mounts)
}

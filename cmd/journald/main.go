// Command journald owns a Zarr store's journal and serves it to writers and readers.
package main

import "github.com/zarrjournal/zarrjournal/internal/commands"

func main() { commands.Main("journald") }

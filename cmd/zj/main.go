// Command zj creates, writes, reads and looks after journaled Zarr stores.
package main

import "github.com/zarrjournal/zarrjournal/internal/commands"

func main() { commands.Main("zj") }

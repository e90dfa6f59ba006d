// Command compact merges a store's waiting writes into a new version of its plain view.
package main

import "github.com/zarrjournal/zarrjournal/internal/commands"

func main() { commands.Main("compact") }

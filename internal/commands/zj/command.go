// Package zj is the command that creates, writes, reads and looks after journaled Zarr stores.
package zj

import (
	"github.com/spf13/cobra"

	"github.com/zarrjournal/zarrjournal/fault"
)

// New returns the command.
func New() *cobra.Command {
	root := &cobra.Command{
		Use:   "zj",
		Short: "Write, read and look after journaled Zarr stores",
		Long: `Write, read and look after journaled Zarr stores, through the running journald or without one.

STORE is a path or a URL (s3://, gs://, azblob://). ARRAY is a path within it, / for a root array.
VERSION is a number, a tag or "latest".`,
		Example: `  zj create data.zarr u --shape 8,8 --chunks 4,4 --dtype int32
  zj write data.zarr u block.npy --at 2,0
  compact data.zarr
  zj read data.zarr u --region 0:4,:`,
	}
	root.PersistentFlags().Bool("json", false, "print the result, or the error, as JSON")
	group := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
		for _, command := range commands {
			command.GroupID = title
		}
		root.AddCommand(commands...)
	}
	group("Arrays", newLs(), newCreate(), newWrite(), newRead(), newCoverage(), newMv(), newDrop(), newPyramid(), newJob(), newRechunk())
	group("History", newLog(), newDiff(), newTag(), newRestore(), newExport(), newGC())
	group("The journal", newStatus(), newVerify(), newResolve(), newDetach(), newConnect())
	root.AddCommand(&cobra.Command{Use: "compact", Hidden: true, DisableFlagParsing: true, RunE: func(*cobra.Command, []string) error {
		return fault.Invalid.Errorf("compact is a command of its own: run `compact STORE`")
	}})
	return root
}

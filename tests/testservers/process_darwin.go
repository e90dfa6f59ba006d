package testservers

import "syscall"

// endWithParent has nothing to ask of macOS.
func endWithParent() *syscall.SysProcAttr { return nil }

package testservers

import "syscall"

// endWithParent keeps a test that is killed from leaving its server behind.
func endWithParent() *syscall.SysProcAttr { return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }

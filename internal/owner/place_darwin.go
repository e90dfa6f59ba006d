package owner

import "syscall"

// refusesWhenBusy says whether a live socket with a full backlog refuses a connection, as a dead one does.
const refusesWhenBusy = true

func systemPlace() Place {
	boot, _ := syscall.Sysctl("kern.bootsessionuuid") // It is empty after an error.
	return Place{Host: boot}
}

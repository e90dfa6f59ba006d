package owner

import (
	"bytes"
	"os"
)

// refusesWhenBusy says whether a live socket with a full backlog refuses a connection, as a dead one does.
const refusesWhenBusy = false

func systemPlace() Place {
	boot, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	if err != nil {
		return Place{}
	}
	namespace := func(kind string) string {
		name, _ := os.Readlink("/proc/self/ns/" + kind) // A kernel that lacks the kind has only one.
		return name
	}
	return Place{
		Host:      string(bytes.TrimSpace(boot)) + " " + namespace("net") + " " + namespace("uts"),
		Processes: namespace("pid"), Mounts: namespace("mnt"),
	}
}

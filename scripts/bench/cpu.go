package main

import (
	"time"

	psutil "github.com/shirou/gopsutil/v4/process"
)

// family returns a process and its children. PostgreSQL has one for each client.
func family(pid int) []*psutil.Process {
	parent := &psutil.Process{Pid: int32(pid)}
	children, _ := parent.Children() // having none is an error
	return append(children, parent)
}

// cpuOf returns the processor time that processes have used, in the kernel and out of it.
func cpuOf(processes []*psutil.Process) (sum time.Duration) {
	for _, p := range processes {
		if times, err := p.Times(); err == nil {
			sum += time.Duration((times.User + times.System) * float64(time.Second))
		}
	}
	return sum
}

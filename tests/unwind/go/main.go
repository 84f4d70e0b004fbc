// Writes a capture (see ../capture.h) of Go stacks, with the callers that the runtime reports.
package main

import (
	"os"
	"runtime"
	"unsafe"
)

type object struct {
	path             [512]byte
	bias, start, end uint64
}

var header struct {
	arch, objectCount uint64
	objects           [16]object
}

var sample struct {
	scene        [16]byte
	registerMask uint64
	registers    [4]uint64 // x29, x30, sp and pc.
	_            [29]uint64
	depth        uint64
	callers      [64]uintptr
	stackSize    uint64
	stack        [32768]byte
}

//go:noescape
func snap(registers *[4]uint64, stack *[32768]byte)

func write[T any](value *T) {
	os.Stdout.Write(unsafe.Slice((*byte)(unsafe.Pointer(value)), unsafe.Sizeof(*value)))
}

//go:noinline
func capture() {
	snap(&sample.registers, &sample.stack)
	var callers [64]uintptr
	count := runtime.Callers(2, callers[:])
	for i, caller := range callers[:count] {
		sample.callers[count-1-i] = caller
	}
	sample.registerMask, sample.depth = 15<<29, uint64(count)
	sample.stackSize = uint64(len(sample.stack))
	write(&sample)
}

//go:noinline
func large(at int) byte {
	var room [9000]byte
	room[at] = 1
	capture()
	return room[at+1]
}

//go:noinline
func recurse(depth int) {
	if depth == 0 {
		large(depth)
		return
	}
	recurse(depth - 1)
}

var done = make(chan bool)

func other() {
	recurse(2)
	done <- true
}

func main() {
	header.arch, header.objectCount = 1, 1
	copy(header.objects[0].path[:], os.Args[0])
	header.objects[0].end = 1 << 30
	write(&header)
	capture()
	large(1)
	recurse(20)
	go other()
	<-done
}

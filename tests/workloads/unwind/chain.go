// As chain.c. With CHURN set, it keeps the runtime busy instead.
package main

import (
	"runtime"
	"syscall"
	"time"
)

var sink int
var garbage [][]*int

func leaf(rounds int) {
	for i := 0; i < rounds; i++ {
		sink = sink*3 + i
	}
}

//go:noinline
func inner(rounds int) {
	leaf(rounds)
}

func middle(rounds int) {
	inner(rounds)
}

//go:noinline
func outer(rounds int) {
	middle(rounds)
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

//go:noinline
func grow(depth int) int {
	if depth == 0 {
		return time.Now().Nanosecond()
	}
	return grow(depth-1) + 1
}

func churn() {
	done := make(chan int)
	for i := 0; i < 100; i++ {
		go func() { done <- grow(100) }()
		garbage = append(garbage[:i], make([]*int, 1000))
		runtime.Gosched()
		<-done
	}
}

func main() {
	_, churns := syscall.Getenv("CHURN")
	for churns && cpuTime() < time.Second/2 {
		churn()
	}
	for end := cpuTime() + time.Second/10; !churns && cpuTime() < end; {
		outer(1000000)
	}
}

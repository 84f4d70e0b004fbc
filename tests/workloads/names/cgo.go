// Built with calls.go, it puts C code and the C linker's symbols around the Go code.
package main

// int in_c(int x) { return x * 3; }
import "C"

func init() {
	counter = int(C.in_c(1))
}

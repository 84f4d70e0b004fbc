// Spins in leaf, inlined into middle, inlined into hot. Tests find lines by their comments.
package main

var counter int

func leaf(step int) { // leaf starts
	counter = counter*31 + step // leaf works
}

func middle(step int) { // middle starts
	leaf(step) // middle calls
}

//go:noinline
func hot() { // hot starts
	for i := 0; ; i++ {
		middle(i) // hot calls
	}
}

func main() {
	hot()
}

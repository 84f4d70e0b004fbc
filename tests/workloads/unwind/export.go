// Makes chain.go a library for main.c.
package main

import "C"

//export enter
func enter(rounds C.long) {
	outer(int(rounds))
}

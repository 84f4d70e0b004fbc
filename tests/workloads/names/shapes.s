# Symbols of awkward shapes. The tests look at the addresses of the at_ objects, which name no code.
	.macro mark name
	.globl \name
	.type \name, %object
\name:	.fill 16, 1, 0
	.endm

	.macro function name, binding=globl
	.\binding \name
	.type \name, %function
\name:
	.endm

	.text
	function __libc_fetch
	function fetch, weak
	function fetch64, weak
	function f, local
	mark at_aliases
	.size __libc_fetch, 16
	.size fetch, 16
	.size fetch64, 16
	.size f, 16
	mark at_gap

	function outer
	.fill 16, 1, 0
label:	mark at_label
	function inner, local
	mark at_inner
	.size inner, 16
	mark at_outer_again
	.size outer, . - outer

	function unsized
	.fill 16, 1, 0
	mark at_unsized

	function hidden, local
	mark at_hidden
	.size hidden, 16

	function work.isra.0.cold, local
	mark at_clone
	.size work.isra.0.cold, 16

	function old_open, local
	mark at_versioned
	.size old_open, 16
	.globl old_open_v1
	.set old_open_v1, old_open
	.symver old_open_v1, open@V1

	function last
	.fill 16, 1, 0

	.section other, "ax"
	mark at_other_section

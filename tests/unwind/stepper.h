// Single-steps this program from within, and appends a sample to standard output at each
// instruction. It watches calls and returns, so it knows each stack without unwinding it.
#pragma once

// Writes the capture's header, and the vdso to a file in the current folder.
void stepper_start(void);

// Steps through work(). Stacks are copied up to stack_top.
void step_through(const char *scene, void (*work)(void), const void *stack_top);

// A child that is cloned onto this stack is stepped too, as the scene "clone".
extern char stepper_child_stack[1 << 16];

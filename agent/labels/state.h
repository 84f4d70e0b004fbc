// The inside of a labeller.
#pragma once

#include "agent/labels/clerk.h"
#include "agent/labels/kubernetes.h"
#include "agent/labels/labeller.h"

struct labeller {
	const struct labels_config *config;
	struct clerk_books books;
	struct clerk *clerk;
	struct kubernetes *kubernetes; // Or NULL.
	bool sees_kernel; // Pid 2 starts the kernel's threads. In a PID namespace it does not.
};

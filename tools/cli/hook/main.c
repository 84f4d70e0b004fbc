// perfsnap-hook: `perfsnap hook` as a program of its own, for harnesses that take one executable.
#include <signal.h>

#include "tools/cli/commands.h"

int main(int argc, char **argv)
{
	// Both become errors of the write.
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	return hook_command(argc, argv);
}

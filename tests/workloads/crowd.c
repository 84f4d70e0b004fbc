// Crowds of tasks, for `make soak`. Each prints "ready" once it is at full size, and ends with its
// standard input.
//
//   crowd processes N   N processes, which together keep about half a CPU busy
//   crowd threads N     the same with threads
//   crowd execs N       N short programs a second; at its end it prints the rate that it reached
//   crowd fresh N       the same, but each program is a new file, which is deleted after its run
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <spawn.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/sendfile.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define MAX_RUNNING 32

static long size;
static sem_t *turn; // Two, in shared memory: go, and done.
static volatile unsigned long sink;

static void check(bool ok, const char *what)
{
	if (!ok) {
		perror(what);
		exit(1);
	}
}

static double seconds(clockid_t clock)
{
	struct timespec now;
	clock_gettime(clock, &now);
	return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static void spin(double length)
{
	for (double end = seconds(CLOCK_THREAD_CPUTIME_ID) + length;
	     seconds(CLOCK_THREAD_CPUTIME_ID) < end;)
		for (int i = 0; i < 10000; i++)
			sink++;
}

// Members work one at a time, so that a busy machine never has thousands of them runnable.
static void *member(void *unused)
{
	while (sem_wait(turn) == 0) {
		spin(0.0005);
		usleep(500);
		sem_post(turn + 1);
	}
	return unused;
}

static void announce(void)
{
	puts("ready");
	fflush(stdout);
}

static bool input_ends_within(int milliseconds)
{
	return poll(&(struct pollfd){ STDIN_FILENO, POLLIN }, 1, milliseconds) != 0;
}

static void add_process(void)
{
	pid_t parent = getpid(), pid = fork();
	check(pid >= 0, "fork");
	if (pid)
		return;
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	if (getppid() == parent)
		member(NULL);
	_exit(0);
}

static void add_thread(void)
{
	pthread_t thread;
	pthread_attr_t small;
	pthread_attr_init(&small);
	pthread_attr_setstacksize(&small, 256 * 1024);
	check(pthread_create(&thread, &small, member, NULL) == 0, "pthread_create");
	pthread_attr_destroy(&small);
}

static void run_members(void (*add)(void))
{
	turn = mmap(NULL, 2 * sizeof(*turn), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1,
		    0);
	check(turn != MAP_FAILED && !sem_init(turn, 1, 0) && !sem_init(turn + 1, 1, 0), "sem_init");
	for (long i = 0; i < size; i++)
		add();
	announce();
	while (!input_ends_within(0)) {
		sem_post(turn);
		sem_wait(turn + 1);
	}
}

static void spawn(const char *path, const char *how)
{
	pid_t pid;
	char *argv[] = { (char *)path, (char *)how, NULL };
	check(posix_spawn(&pid, path, NULL, NULL, argv, (char *[]){ NULL }) == 0, "posix_spawn");
}

// Into the working folder.
static void spawn_copy(const char *self, long number)
{
	char path[40];
	snprintf(path, sizeof(path), "./fresh-%ld", number);
	int from = open(self, O_RDONLY), to = open(path, O_WRONLY | O_CREAT | O_EXCL, 0700);
	check(from >= 0 && to >= 0 && sendfile(to, from, NULL, 1 << 30) > 0, "copy");
	close(from);
	close(to);
	spawn(path, "work");
	wait(NULL);
	unlink(path);
}

static void run_programs(const char *self, bool fresh)
{
	announce();
	long started = 0, running = 0;
	double began = seconds(CLOCK_MONOTONIC);
	for (bool due = true; !input_ends_within(due ? 0 : 2);) {
		while (running && waitpid(-1, NULL, running < MAX_RUNNING ? WNOHANG : 0) > 0)
			running--;
		due = (double)started < (seconds(CLOCK_MONOTONIC) - began) * (double)size;
		if (due && fresh) {
			spawn_copy(self, started++);
		} else if (due) {
			spawn(self, "exit");
			started++;
			running++;
		}
	}
	printf("%.0f\n", (double)started / (seconds(CLOCK_MONOTONIC) - began));
}

int main(int argc, char **argv)
{
	if (argc == 2 && strcmp(argv[1], "work") == 0)
		spin(0.005);
	if (argc < 3)
		return 0;
	size = strtol(argv[2], NULL, 10);
	if (strcmp(argv[1], "processes") == 0)
		run_members(add_process);
	else if (strcmp(argv[1], "threads") == 0)
		run_members(add_thread);
	else
		run_programs(argv[0], strcmp(argv[1], "fresh") == 0);
	return 0;
}

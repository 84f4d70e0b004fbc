// Loads builds of spin.c as libraries, runs them, and waits for a line before it ends.
//   plugins again FIRST LAST COMMAND   unloads the first, and runs the command, before the last
//   plugins alone LIBRARY              loads it in a second thread, once the main one has exited
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static char *path;

static void *load_and_run(char *milliseconds)
{
	void *library = dlopen(path, RTLD_NOW);
	int (*spin)(int, char **) = library ? dlsym(library, "main") : NULL;
	if (!spin || spin(2, (char *[]){ path, milliseconds }))
		abort();
	return library;
}

static void first(void)
{
	dlclose(load_and_run("100"));
}

static void *last(void *unused)
{
	(void)unused;
	load_and_run("200");
	exit(puts("ready") < 0 || fflush(stdout) || getchar() < 0);
}

static void *outlive(void *unused)
{
	while (access("/proc/self/root", F_OK) == 0)
		usleep(1000);
	return last(unused);
}

int main(int argc, char **argv)
{
	if (argc < 3)
		return 2;
	path = argv[2];
	if (strcmp(argv[1], "alone") == 0) {
		pthread_create(&(pthread_t){ 0 }, NULL, outlive, NULL);
		pthread_exit(NULL);
	}
	first();
	path = argv[3];
	return argc < 5 || system(argv[4]) || last(NULL); // NOLINT(cert-env33-c)
}

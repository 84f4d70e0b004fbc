// The native methods of demo/Chains.java. It declares the little that it needs of jni.h, so that it
// can be checked where there is no JDK.
#include <dlfcn.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

typedef void *const *jni_env; // A table of functions, at positions that the JNI specifies.

enum { GET_STATIC_METHOD_ID = 113, CALL_STATIC_LONG_METHOD = 135 };

struct vm_field {
	const char *type, *name, *type_text;
	int32_t is_static;
	uint64_t offset;
	void *address;
};

int64_t Java_demo_Chains_cpuMilliseconds(void);
int64_t Java_demo_Chains_outward(jni_env *env, void *class, int64_t x);
int Agent_OnLoad(void *vm, const char *option);

int64_t Java_demo_Chains_cpuMilliseconds(void)
{
	struct timespec used;
	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
	return used.tv_sec * 1000 + used.tv_nsec / 1000000;
}

__attribute__((noinline)) static int64_t call_back(jni_env *env, void *class, int64_t x)
{
	void *(*find)(jni_env *, void *, const char *, const char *) = (*env)[GET_STATIC_METHOD_ID];
	int64_t (*call)(jni_env *, void *, void *, ...) = (*env)[CALL_STATIC_LONG_METHOD];
	static void *method;
	if (!method)
		method = find(env, class, "inward", "(J)J");
	return call(env, class, method, x) + 1;
}

int64_t Java_demo_Chains_outward(jni_env *env, void *class, int64_t x)
{
	return call_back(env, class, x) + 1;
}

// With -agentpath, it spoils the tables that only debuggers read. The option is a version to claim,
// or a file to map in their place.
int Agent_OnLoad(void *vm, const char *option)
{
	(void)vm;
	struct vm_field **fields =
		dlsym(dlopen("libjvm.so", RTLD_NOW | RTLD_NOLOAD), "gHotSpotVMStructs");
	for (const struct vm_field *field = *fields; field->type; field++)
		if (*option != '/' && !strcmp(field->name, "_vm_major_version"))
			*(int32_t *)field->address = (int32_t)strtol(option, NULL, 10);
	if (*option == '/')
		*fields = mmap(NULL, 4096, PROT_READ, MAP_PRIVATE, open(option, O_RDONLY), 0);
	return 0;
}

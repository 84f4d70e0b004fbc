#include "base/hash.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/random.h>
#include <xxhash.h>

uint64_t hash_seed;

__attribute__((constructor)) static void choose_seed(void)
{
	random_bytes(&hash_seed, sizeof(hash_seed));
}

uint64_t hash_bytes(const void *data, size_t size)
{
	return XXH3_64bits_withSeed(data, size, hash_seed);
}

void random_bytes(void *out, size_t size)
{
	for (size_t done = 0; done < size;) {
		ssize_t got = getrandom((char *)out + done, size - done, 0);
		if (got < 0 && errno != EINTR) {
			perror("perfsnap: getrandom");
			abort();
		}
		done += got > 0 ? (size_t)got : 0;
	}
}

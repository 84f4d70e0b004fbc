// Label selectors in Prometheus's syntax: {process="nginx",namespace=~"prod.*"}.
#pragma once

#include "profile/profile.h"

#define SELECTOR_MAX_BYTES 8192
#define SELECTOR_MAX_TERMS 64
#define SELECTOR_MAX_STEPS 50000 // Of one regular expression on one value.

struct selector; // Immutable, so threads may share it.

// The braces may be left out, and an empty text matches everything. NULL means *err is set.
struct selector *selector_create(const char *text, struct error *err);
void selector_destroy(struct selector *selector); // Accepts NULL.

static inline void selector_release(struct selector **selector)
{
	selector_destroy(*selector);
}

// Gives a label's value, or NULL for none, which matches as "" does.
typedef const char *selector_lookup(void *context, const char *key);

// A NULL selector matches everything. A value that takes too many steps does not match.
bool selector_matches(const struct selector *selector, selector_lookup *lookup, void *context);

enum selector_verdict { SELECTOR_NO, SELECTOR_YES, SELECTOR_TOO_COSTLY, SELECTOR_NAME_CUT };

// The same, for callers that must not take "too many steps" for "no". With `skip_absent`, terms
// about labels that are not there are passed over, and a regular expression whose answer depends
// on the end of a task's name, which the kernel has cut, gives SELECTOR_NAME_CUT.
enum selector_verdict selector_test(const struct selector *selector, selector_lookup *lookup,
				    void *context, bool skip_absent);

// Sets *err for SELECTOR_TOO_COSTLY, and returns false.
bool selector_too_costly(struct error *err);

// In the next five, `keys` is a NULL-terminated list, or NULL for an empty one.

// As selector_test(), but terms about `keys` are passed over.
enum selector_verdict selector_test_without(const struct selector *selector,
					    const char *const *keys, selector_lookup *lookup,
					    void *context, bool skip_absent);
// The same, with the labels of selector_sample_label().
enum selector_verdict selector_test_sample(const struct selector *selector,
					   const struct profile *profile,
					   const struct profile_sample *sample,
					   const char *const *keys);
// Whether it has a term about any of them.
bool selector_mentions(const struct selector *selector, const char *const *keys);
// Its other terms as a selector's text, which the caller frees; NULL if there are none.
char *selector_text_without(const struct selector *selector, const char *const *keys);
// The same, with each key as rename() gives it.
char *selector_text_renamed(const struct selector *selector, const char *const *keys,
			    const char *(*rename)(const char *key));

// The key of its term number `at`, or NULL past the last.
const char *selector_key(const struct selector *selector, size_t at);

// One label of a thread's samples. "process", "pid", "thread" and "tid" come from the tables; any
// other from `sample_labels`, else the process's labels, else the profile's. Numbers are written
// into `scratch`. NULL for none.
const char *selector_sample_label(const struct profile *profile, uint32_t thread,
				  uint32_t sample_labels, const char *key, char scratch[16]);

// Holds our declarations of a vendor's interface against the vendor's, at compile time.
#pragma once

#include <stddef.h>

#define SAME(ours, theirs) _Static_assert((long long)(ours) == (long long)(theirs), #ours)
#define SAME_SIZE(ours, theirs) SAME(sizeof(struct ours), sizeof(theirs))
#define SAME_FIELD(ours, our_field, theirs, their_field)                       \
	SAME(offsetof(struct ours, our_field), offsetof(theirs, their_field)); \
	SAME(sizeof(((struct ours *)0)->our_field), sizeof(((theirs *)0)->their_field))

#include "agent/export/encoding.h"

static bool encode_with_loss(struct profile *profile, encode_function *encode, uint64_t count,
			     struct buf *out, struct error *err)
{
	struct profile_loss loss = { profile_string(profile, DROPPED_SNAPSHOTS_LOSS), count };
	// The count differs between destinations, so the row is there only for this call.
	vec_push(&profile->losses, loss);
	bool ok = encode(profile, out, err);
	profile->losses.count--;
	return ok;
}

bool encoding_make(struct encoding *encoding, encode_function *encode, uint64_t unreported,
		   struct error *err)
{
	struct profile *profile = encoding->profile;
	uint64_t reports = profile->kind == PROFILE_REGULAR ? unreported : 0;
	if (encoding->encode == encode && encoding->reports == reports)
		return true;
	encoding->bytes.size = 0;
	bool ok = reports ? encode_with_loss(profile, encode, reports, &encoding->bytes, err)
			  : encode(profile, &encoding->bytes, err);
	encoding->encode = ok ? encode : NULL;
	encoding->reports = reports;
	return ok;
}

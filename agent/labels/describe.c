#include "agent/labels/describe.h"

#include "base/text.h"

#define SHORT_ID_DIGITS 12

#define HOST_BITS (LABEL_BIT(LABEL_UNIT) | LABEL_BIT(LABEL_SLURM_JOB) | LABEL_BIT(LABEL_SERVICE))
#define POD_BITS (LABEL_BIT(LABEL_NAMESPACE) | LABEL_BIT(LABEL_POD))
#define CONTAINER_BITS (LABEL_BIT(LABEL_CONTAINER) | LABEL_BIT(LABEL_IMAGE))
#define API_BITS                                                                               \
	(LABEL_BIT(LABEL_WORKLOAD) | LABEL_BIT(LABEL_WORKLOAD_KIND) | LABEL_BIT(LABEL_IMAGE) | \
	 LABEL_CHOSEN_BITS)
#define PLACE_BITS (LABEL_ALL_BITS & ~LABEL_BIT(LABEL_RANK))

static void parse_traits(const struct traits *traits, struct place *out)
{
	place_parse(*traits->telling ? traits->telling : traits->cgroup, out);
}

// A child stays in its parent's container. Outside one, it may have been put anywhere, but is
// nearly always still in its parent's unit or job, unless that is systemd's own.
static uint32_t inherit_place(const struct clues *clues, struct place *out)
{
	if (clues->inherited)
		parse_traits(clues->inherited, out);
	if (place_is_contained(out) && !clues->cgroup)
		return 0;
	if (place_is_contained(out) || strcmp(out->unit, "init.scope") == 0)
		*out = (struct place){ 0 };
	if (!clues->cgroup)
		return PLACE_BITS;
	return *out->unit || *out->slurm_job ? 0 : HOST_BITS;
}

uint32_t describe_place(const struct describer *describer, const struct clues *clues,
			struct place *out)
{
	place_parse(clues->cgroup ? clues->cgroup : "", out);
	if (clues->of_kernel ||
	    (clues->cgroup && (!describer->version_1 || place_is_contained(out))))
		return 0;
	// The traits may be from before or after a move to another cgroup.
	if (clues->own && (!clues->cgroup || strcmp(clues->cgroup, clues->own->cgroup) == 0)) {
		parse_traits(clues->own, out);
		return 0;
	}
	return *out->unit || *out->slurm_job ? 0 : inherit_place(clues, out);
}

static const char *keep(struct arena *arena, const char *text, size_t limit)
{
	return *text ? arena_copy(arena, text, MIN(strlen(text), limit)) : NULL;
}

// Of nested containers, the outermost that is known is the one that this machine runs. So none can
// pass for another by the names that it gives to cgroups of its own.
static const struct level *look_up(struct catalog *catalog, const struct place *place,
				   struct arena *arena, struct finding *out)
{
	for (size_t i = 0; i < place->level_count; i++)
		if (catalog_find(catalog, &place->levels[i], arena, out))
			return &place->levels[i];
	return place_innermost(place);
}

static enum consent describe_container(const struct describer *describer, const struct place *place,
				       struct arena *arena, struct description *out)
{
	struct finding finding = { 0 };
	const struct level *level = look_up(describer->catalog, place, arena, &finding);
	const char **values = out->values.of;
	uint32_t *unknown = &out->standing.unknown;
	out->values = finding.values;
	values[LABEL_CONTAINER_ID] = keep(arena, level->container_id, SIZE_MAX);
	if (*level->pod_uid)
		values[LABEL_POD_UID] = keep(arena, level->pod_uid, SIZE_MAX);
	if (!values[LABEL_SERVICE])
		values[LABEL_SERVICE] = values[LABEL_CONTAINER];
	if (!values[LABEL_SERVICE])
		*unknown |= LABEL_BIT(LABEL_SERVICE);
	if (values[LABEL_CONTAINER_ID] && !values[LABEL_CONTAINER])
		*unknown |= CONTAINER_BITS;
	if (!values[LABEL_POD_UID] && !values[LABEL_CONTAINER])
		values[LABEL_CONTAINER] = keep(arena, level->container_id, SHORT_ID_DIGITS);
	if (values[LABEL_POD_UID] && !values[LABEL_POD])
		*unknown |= POD_BITS;
	if (values[LABEL_POD_UID] && !values[LABEL_WORKLOAD])
		*unknown |=
			API_BITS | (describer->config->kubernetes ? LABEL_BIT(LABEL_SERVICE) : 0);
	return finding.consent;
}

static enum admission admit(const struct describer *describer, enum consent consent)
{
	const struct labels_config *config = describer->config;
	if (!config->kubernetes || config->pods == PODS_ALL || consent == CONSENT_GIVEN)
		return ADMISSION_GRANTED;
	if (consent == CONSENT_UNKNOWN)
		return config->pods == PODS_OPT_IN || config->unknown_pods == UNKNOWN_PODS_DROP ||
				       describer->starting
			       ? ADMISSION_UNDECIDED
			       : ADMISSION_GRANTED;
	return consent == CONSENT_DENIED || config->pods == PODS_OPT_IN ? ADMISSION_REFUSED
									: ADMISSION_GRANTED;
}

static const char *name_service(const struct clues *clues, const struct place *place,
				struct arena *arena)
{
	if (text_ends_with(place->unit, ".service")) {
		size_t length = strlen(place->unit) - strlen(".service");
		const char *name = keep(arena, place->unit, MIN(length, strcspn(place->unit, "@")));
		if (name && *name)
			return name;
	}
	return clues->of_kernel ? "kernel" : clues->name;
}

void describe_process(const struct describer *describer, const struct clues *clues,
		      struct arena *arena, struct description *out)
{
	struct place place;
	*out = (struct description){ .cgroup = clues->cgroup };
	if (!out->cgroup && clues->own && *clues->own->cgroup)
		out->cgroup = clues->own->cgroup;
	out->standing.unknown = describe_place(describer, clues, &place);
	const char **values = out->values.of;
	enum consent consent = CONSENT_UNKNOWN;
	if (place.level_count)
		consent = describe_container(describer, &place, arena, out);
	else
		values[LABEL_SERVICE] = values[LABEL_CONTAINER] =
			keep(arena, place.lxc_name, SIZE_MAX);
	if (values[LABEL_POD_UID] || out->standing.unknown & LABEL_BIT(LABEL_POD_UID))
		out->standing.admission = admit(describer, consent);
	values[LABEL_UNIT] = keep(arena, place.unit, SIZE_MAX);
	values[LABEL_SLURM_JOB] = keep(arena, place.slurm_job, SIZE_MAX);
	const struct traits *traits = clues->own ? clues->own : clues->inherited;
	values[LABEL_RANK] = traits ? keep(arena, traits->rank, SIZE_MAX) : NULL;
	if (!values[LABEL_SERVICE])
		values[LABEL_SERVICE] = name_service(clues, &place, arena);
}

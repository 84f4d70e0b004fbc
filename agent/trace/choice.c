#include "agent/trace/choice.h"

#include <errno.h>
#include <fnmatch.h>

#include "base/text.h"
#include "symbols/binary.h"

#define GLOB_CHARACTERS "*?[]!^-"

// Python's wheels put a hash in the name of a library that they bring.
const struct api api_table[] = {
	{ "hip", "libamdhip64[-.]*", "hip*", true },
	{ "hip", "libamdhip64[-.]*", "__hip*", true },
	{ "hsa", "libhsa-runtime64[-.]*", "hsa_*", true },
	{ "kfd", "libhsakmt[-.]*", "hsaKmt*", true },
	{ "kfd", "libhsa-runtime64[-.]*", "hsaKmt*", false },
	{ "cuda", "libcudart[-.]*", "cuda*", true },
	{ "cuda", "libcudart[-.]*", "__cuda*", true },
	{ "cuda", "libcuda.so*", "cu[A-Z]*", true },
	{ 0 },
};

// Each is also known with the endings of the variants that use a stream for each thread.
static const struct role {
	const char *name;
	uint8_t role, handle, source;
} roles[] = {
	{ "hipLaunchKernel", ROLE_LAUNCHES },
	{ "hipLaunchKernelExC", ROLE_LAUNCHES, 1 },
	{ "hipLaunchByPtr", ROLE_LAUNCHES },
	{ "hipLaunchCooperativeKernel", ROLE_LAUNCHES },
	{ "hipExtLaunchKernel", ROLE_LAUNCHES },
	{ "hipModuleLaunchKernel", ROLE_LAUNCHES },
	{ "hipModuleLaunchCooperativeKernel", ROLE_LAUNCHES },
	{ "hipExtModuleLaunchKernel", ROLE_LAUNCHES },
	{ "hipHccModuleLaunchKernel", ROLE_LAUNCHES },
	{ "__hipRegisterFunction", ROLE_REGISTERS, 1, 3 },
	{ "hipModuleGetFunction", ROLE_LOOKS_UP, 0, 2 },
	{ "hipGetFuncBySymbol", ROLE_CONVERTS, 0, 1 },
	{ "cudaLaunchKernel", ROLE_LAUNCHES },
	{ "cudaLaunchKernelExC", ROLE_LAUNCHES, 1 },
	{ "cudaLaunchCooperativeKernel", ROLE_LAUNCHES },
	{ "__cudaLaunchKernel", ROLE_LAUNCHES },
	{ "__cudaRegisterFunction", ROLE_REGISTERS, 1, 3 },
	{ "__cudaGetKernel", ROLE_CONVERTS, 0, 1 },
	{ "cudaGetKernel", ROLE_CONVERTS, 0, 1 },
	{ "cudaGetFuncBySymbol", ROLE_CONVERTS, 0, 1 },
	{ "cudaLibraryGetKernel", ROLE_LOOKS_UP, 0, 2 },
	{ "cuLaunchKernel", ROLE_LAUNCHES },
	{ "cuLaunchKernelEx", ROLE_LAUNCHES, 1 },
	{ "cuLaunchCooperativeKernel", ROLE_LAUNCHES },
	{ "cuModuleGetFunction", ROLE_LOOKS_UP, 0, 2 },
	{ "cuLibraryGetKernel", ROLE_LOOKS_UP, 0, 2 },
	{ "cuKernelGetFunction", ROLE_CONVERTS, 0, 1 },
};

static const struct role *role_of(const char *name)
{
	for (const struct role *role = roles; role < roles + ARRAY_SIZE(roles); role++) {
		const char *rest =
			text_starts_with(name, role->name) ? name + strlen(role->name) : NULL;
		if (rest && (!*rest || strcmp(rest, "_spt") == 0 || strcmp(rest, "_ptsz") == 0))
			return role;
	}
	return NULL;
}

static size_t literal_length(const char *glob)
{
	return strcspn(glob, "*?[");
}

static bool may_match(const struct term *term, const struct api *api)
{
	if (term->is_domain)
		return strcmp(term->glob, api->domain) == 0;
	size_t ours = literal_length(term->glob), theirs = literal_length(api->functions);
	if (term->glob[ours] && ours <= theirs)
		return strncmp(term->glob, api->functions, ours) == 0;
	SCOPED(mem_release) char *start = mem_printf("%.*s", (int)ours, term->glob);
	return fnmatch(api->functions, start, 0) == 0;
}

static bool add_term(struct choice *choice, const char *text, struct error *err)
{
	if (choice->terms.count == CHOICE_MAX_TERMS)
		return error_set(err, E2BIG, "there are more than %d names", CHOICE_MAX_TERMS);
	struct term term = { .excludes = *text == '-' };
	term.glob = mem_string(text + term.excludes);
	bool known = false;
	for (const struct api *api = api_table; api->domain; api++)
		term.is_domain |= strcmp(term.glob, api->domain) == 0;
	for (const struct api *api = api_table; api->domain; api++)
		known |= may_match(&term, api);
	for (const char *at = term.glob; known && *(at += identifier_length(at)); at++)
		known = strchr(GLOB_CHARACTERS, *at);
	vec_push(&choice->terms, term);
	return known || error_set(err, EINVAL,
				  "\"%.64s\" is not hip, hsa, kfd or cuda, nor the name or glob of "
				  "their functions, which begin with hip, hsa_, hsaKmt, cuda or cu",
				  text);
}

bool choice_init(struct choice *choice, const text_list *items, struct error *err)
{
	vec_each(item, items) {
		SCOPED(mem_release) char *copy = mem_string(*item);
		for (char *rest = copy, *text; (text = strsep(&rest, ","));)
			if (*(text = text_trim(text)) && !add_term(choice, text, err))
				return false;
	}
	vec_each(term, &choice->terms)
		if (!term->excludes)
			return true;
	return !choice->terms.count ||
	       error_set(err, EINVAL, "it only excludes; name a domain first, as in hip,%s%.64s",
			 "-", choice->terms.items[0].glob);
}

void choice_deinit(struct choice *choice)
{
	vec_each(term, &choice->terms)
		free(term->glob);
	vec_free(&choice->terms);
}

static bool is_in(const struct api *api, const char *path)
{
	return fnmatch(api->library, basename(path), 0) == 0;
}

static bool wants_domain(const struct choice *choice, const char *domain, const char *path)
{
	for (const struct api *api = api_table; api->domain; api++) {
		if (!is_in(api, path) || strcmp(api->domain, domain) != 0)
			continue;
		vec_each(term, &choice->terms)
			if (!term->excludes && may_match(term, api))
				return true;
	}
	return false;
}

// Its domain decides, since a launch needs the functions that name kernels.
bool choice_wants_api(const struct choice *choice, const struct api *api, const char *path)
{
	const char *domain = api->domain;
	return is_in(api, path) && wants_domain(choice, domain, path);
}

bool choice_wants_library(const struct choice *choice, const char *path)
{
	for (const struct api *api = api_table; api->domain; api++)
		if (choice_wants_api(choice, api, path))
			return true;
	return false;
}

bool choice_expects(const struct term *term, const char *path)
{
	if (term->is_domain || term->excludes || term->glob[literal_length(term->glob)])
		return false;
	for (const struct api *api = api_table; api->domain; api++)
		if (api->exported && is_in(api, path) && may_match(term, api))
			return true;
	return false;
}

struct calls_function choice_describe(const struct choice *choice, const struct api *api,
				      const char *name)
{
	const struct role *role = role_of(name);
	struct calls_function out = { 0 };
	if (role)
		out = (struct calls_function){ "", false, role->role, role->handle, role->source };
	text_copy(out.name, sizeof(out.name), name);
	// Of what only compilers call, a domain has just the launches.
	bool in_domain = *name != '_' || out.role == ROLE_LAUNCHES;
	vec_each(term, &choice->terms)
		if (term->is_domain ? may_match(term, api) && (in_domain || term->excludes)
				    : fnmatch(term->glob, name, 0) == 0)
			out.counted = !term->excludes;
	return out;
}

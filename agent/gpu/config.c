#include "agent/gpu/config.h"

#include <errno.h>

#include "agent/gpu/sources.h"
#include "base/clock.h"
#include "base/text.h"

static void add_flags(struct gpu_config *config, const struct gpu_builtin *builtin,
		      struct gpu_flag_values *values)
{
	for (size_t i = 0; i < GPU_MAX_FLAGS && builtin->flags[i].name; i++) {
		const struct gpu_flag *flag = &builtin->flags[i];
		struct option_spec spec = { flag->name, OPTION_TEXT, &values->texts[i],
					    flag->placeholder, flag->help };
		if (flag->repeatable) {
			spec.type = OPTION_LIST;
			spec.value = &values->lists[i];
		}
		vec_push(&config->options, spec);
	}
}

struct gpu_config *gpu_config_create(void)
{
	struct gpu_config *config = mem_zeroed(1, sizeof(*config));
	config->frequent_period = 100 * MILLISECOND;
	config->period = SECOND;
	config->timeout = 10 * SECOND;
	const struct option_spec options[] = {
		{ "no-gpu", OPTION_SWITCH, &config->off, NULL,
		  "read no GPU counters, other than through --plugin" },
		{ "gpu-utilization-interval", OPTION_DURATION, &config->frequent_period, "D",
		  "time between readings of a GPU's utilization", 10 * MILLISECOND, MINUTE },
		{ "gpu-interval", OPTION_DURATION, &config->period, "D",
		  "time between a GPU's other readings", 100 * MILLISECOND, HOUR },
		{ "gpu-timeout", OPTION_DURATION, &config->timeout, "D",
		  "how long a GPU library or a plug-in may take over one call", SECOND, HOUR },
		{ "plugin", OPTION_LIST, &config->plugins, "FILE",
		  "read counters through this shared library, NAME.so; repeatable" },
		{ "plugin-option", OPTION_LIST, &config->plugin_options, "NAME.KEY=VALUE",
		  "a setting for the plug-in NAME.so; repeatable" },
	};
	for (size_t i = 0; i < ARRAY_SIZE(options); i++)
		vec_push(&config->options, options[i]);
	size_t count = 0;
	while (gpu_builtins[count])
		count++;
	config->values = mem_zeroed(count, sizeof(*config->values));
	for (size_t i = 0; i < count; i++)
		add_flags(config, gpu_builtins[i], &config->values[i]);
	vec_push(&config->options, (struct option_spec){ 0 });
	return config;
}

void gpu_config_destroy(struct gpu_config *config)
{
	if (!config)
		return;
	vec_free(&config->options);
	vec_free(&config->choices);
	free(config->values);
	free(config);
}

const struct option_spec *gpu_config_options(const struct gpu_config *config)
{
	return config->options.items;
}

static struct gpu_choice *add_choice(struct gpu_config *config, const char *name)
{
	vec_push(&config->choices,
		 (struct gpu_choice){ .settings = { config->frequent_period, config->period } });
	struct gpu_choice *choice = &config->choices.items[config->choices.count - 1];
	text_copy(choice->name, sizeof(choice->name), name);
	return choice;
}

static bool add_option(struct gpu_choice *choice, const char *key, const char *value,
		       struct error *err)
{
	char *at = choice->settings.options, *end = at + sizeof(choice->settings.options);
	while (*at) {
		if (strcmp(at, key) == 0)
			return error_set(err, EINVAL, "%s.%s is given twice", choice->name, key);
		at += strlen(at) + 1;
		at += strlen(at) + 1;
	}
	if (strlen(key) + strlen(value) + 3 > (size_t)(end - at))
		return error_set(err, E2BIG, "the options of %s exceed the limit of %zu bytes",
				 choice->name, sizeof(choice->settings.options));
	stpcpy(stpcpy(at, key) + 1, value);
	return true;
}

static bool add_builtin(struct gpu_config *config, size_t position, struct error *err)
{
	const struct gpu_builtin *builtin = gpu_builtins[position];
	const struct gpu_flag_values *values = &config->values[position];
	struct gpu_choice *choice = add_choice(config, builtin->name);
	choice->builtin = builtin;
	choice->settings.builtin = position + 1;
	bool wanted = !config->off;
	for (size_t i = 0; i < GPU_MAX_FLAGS; i++) {
		const struct gpu_flag *flag = &builtin->flags[i];
		SCOPED(buf_deinit) struct buf value = { 0 };
		buf_puts(&value, values->texts[i] ? values->texts[i] : "");
		vec_each(item, &values->lists[i])
			buf_printf(&value, "%s%s", value.size ? "," : "", *item);
		if (!value.size) {
			wanted = wanted && !flag->required;
			continue;
		}
		if ((flag->check && !flag->check(buf_text(&value), err)) ||
		    !add_option(choice, flag->key, buf_text(&value), err))
			return error_wrap(err, "--%s", flag->name);
		choice->asked_for = true;
	}
	config->choices.count -= !wanted;
	return true;
}

static struct gpu_choice *find_plugin(struct gpu_config *config, const char *name, size_t length)
{
	vec_each(choice, &config->choices)
		if (strlen(choice->name) == length && memcmp(choice->name, name, length) == 0)
			return choice;
	return NULL;
}

static bool add_plugin(struct gpu_config *config, const char *path, struct error *err)
{
	const char *file = basename(path);
	SCOPED(mem_release) char *name = mem_printf("%.*s", (int)strcspn(file, "."), file);
	if (!*name || strlen(name) >= sizeof(config->choices.items->name))
		return error_set(err, EINVAL, "\"%s\" is not the path of a file like NAME.so",
				 path);
	if (find_plugin(config, name, strlen(name)))
		return error_set(err, EINVAL, "two have the name %s", name);
	SCOPED(mem_release) char *here = *path == '/' ? NULL : getcwd(NULL, 0);
	SCOPED(mem_release) char *whole = here ? mem_printf("%s/%s", here, path) : mem_string(path);
	if (*whole != '/')
		return error_set(err, ENOENT, "%s: the working folder is gone", path);
	if (strlen(whole) >= PATH_MAX)
		return error_set(err, ENAMETOOLONG, "the path of %s is too long", name);
	struct gpu_choice *choice = add_choice(config, name);
	choice->asked_for = true;
	text_copy(choice->settings.plugin, sizeof(choice->settings.plugin), whole);
	return true;
}

// A value may be a secret, so no message repeats it.
static bool add_plugin_option(struct gpu_config *config, const char *text, struct error *err)
{
	size_t dot = strcspn(text, "."), equals = strcspn(text, "=");
	if (!text[equals])
		return error_set(err, EINVAL, "one has no =, and must be NAME.KEY=VALUE");
	if (dot + 1 >= equals)
		return error_set(err, EINVAL, "\"%.*s\" does not start NAME.KEY=VALUE", (int)equals,
				 text);
	struct gpu_choice *choice = find_plugin(config, text, dot);
	if (!choice)
		return error_set(err, EINVAL, "no --plugin has the name \"%.*s\"", (int)dot, text);
	SCOPED(mem_release) char *key = mem_printf("%.*s", (int)(equals - dot - 1), text + dot + 1);
	return add_option(choice, key, text + equals + 1, err);
}

bool gpu_config_check(struct gpu_config *config, struct error *err)
{
	if (config->plugins.count > GPU_MAX_PLUGINS)
		return error_set(err, E2BIG, "--plugin: more than the limit of %d",
				 GPU_MAX_PLUGINS);
	// Plug-ins go first: whoever names one expects it to be heard.
	vec_each(path, &config->plugins)
		if (!add_plugin(config, *path, err))
			return error_wrap(err, "--plugin");
	vec_each(text, &config->plugin_options)
		if (!add_plugin_option(config, *text, err))
			return error_wrap(err, "--plugin-option");
	for (size_t i = 0; gpu_builtins[i]; i++)
		if (!add_builtin(config, i, err))
			return false;
	return true;
}

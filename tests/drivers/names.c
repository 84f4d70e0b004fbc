// Prints what lib/symbols says of the addresses on standard input, which are in hexadecimal.
// Usage: names FILE [--no-dwarf] [--debug FILE] [--alt FILE]...
// The first line describes the file. Each later one is a JSON list of an address's frames.
// It aborts if an answer is wrong about its neighbours.
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>

#include "base/text.h"
#include "symbols/binary.h"

static void put_info(struct buf *out, const struct binary_info *info)
{
	buf_printf(out, "{\"machine\":%d,\"is_64_bit\":%d,\"has_dwarf\":%d,\"is_go\":%d",
		   info->machine, info->is_64_bit, info->has_dwarf, info->is_go);
	buf_puts(out, ",\"build_id\":\"");
	text_append_hex(out, info->build_id.bytes, info->build_id.size);
	buf_puts(out, "\",\"alt_build_id\":\"");
	text_append_hex(out, info->alt_build_id.bytes, info->alt_build_id.size);
	buf_puts(out, "\",\"debug_link\":");
	text_append_json(out, info->debug_link);
	buf_puts(out, ",\"alt_path\":");
	text_append_json(out, info->alt_path);
	buf_puts(out, "}\n");
}

static void put_names(struct buf *out, const struct binary_names *names)
{
	buf_puts(out, "[");
	for (uint32_t i = 0; i < names->count; i++) {
		const struct binary_frame *frame = &names->frames[i];
		buf_puts(out, i ? ",[" : "[");
		text_append_json(out, names->text + frame->name);
		buf_puts(out, ",");
		text_append_json(out, names->text + frame->system_name);
		buf_puts(out, ",");
		text_append_json(out, names->text + frame->file);
		buf_printf(out, ",%u,%u]", frame->line, frame->start_line);
	}
	buf_puts(out, "]\n");
}

static void check_extent(struct binary *binary, uint64_t address, bool dwarf,
			 const struct binary_names *names)
{
	static struct binary_names other;
	const int steps[] = { -names->same_before, -names->same_before / 2, names->same_after / 2,
			      names->same_after };
	for (size_t i = 0; i < ARRAY_SIZE(steps); i++) {
		if (!steps[i])
			continue;
		binary_names(binary, address + steps[i], dwarf, &other);
		if (other.count != names->count || other.text_size != names->text_size ||
		    memcmp(other.text, names->text, names->text_size) != 0) {
			fprintf(stderr, "%" PRIx64 " claims other names %d bytes on\n", address,
				steps[i]);
			abort();
		}
	}
}

static bool add_file(struct binary **binary, enum binary_attachment what, const char *path,
		     struct error *err)
{
	SCOPED(fd_release) int fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return error_set(err, errno, "open %s: %m", path);
	if (*binary)
		return binary_attach(*binary, what, fd, err);
	*binary = binary_create(fd, err);
	return *binary != NULL;
}

int main(int argc, char **argv)
{
	struct binary *binary = NULL;
	struct error err;
	bool dwarf = true, ok = add_file(&binary, BINARY_DEBUG_FILE, argc > 1 ? argv[1] : "", &err);
	for (int i = 2; ok && i < argc; i++) {
		if (strcmp(argv[i], "--no-dwarf") == 0) {
			dwarf = false;
		} else if (i + 1 < argc) {
			bool is_alt = strcmp(argv[i++], "--alt") == 0;
			ok = add_file(&binary, is_alt ? BINARY_ALT_FILE : BINARY_DEBUG_FILE,
				      argv[i], &err);
		}
	}
	if (!ok) {
		fprintf(stderr, "%s\n", err.text);
		binary_destroy(binary);
		return 1;
	}
	struct buf out = { 0 };
	put_info(&out, binary_info(binary));
	fputs(buf_text(&out), stdout);
	for (char line[64]; fgets(line, sizeof(line), stdin);) {
		static struct binary_names names;
		uint64_t address = strtoull(line, NULL, 16);
		binary_names(binary, address, dwarf, &names);
		check_extent(binary, address, dwarf, &names);
		out.size = 0;
		put_names(&out, &names);
		fputs(buf_text(&out), stdout);
	}
	buf_deinit(&out);
	binary_destroy(binary);
	return 0;
}

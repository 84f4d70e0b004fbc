#include "runtimes/jit/subjects.h"

#include <sys/stat.h>

#include "base/text.h"
#include "runtimes/jit/scout.h"
#include "runtimes/jit/unflushed.h"

#define STAMP_ERROR (20 * MILLISECOND) // Files are stamped by the kernel's tick.
#define CLOCK_ERROR (10 * SECOND) // Of a recording that does not say what time it was.
#define LATE_FILE MINUTE // A map may be made on request, just after the recording.
#define IDLE MINUTE
#define LEAST_THINNED (64 * KIB)

static const struct limits {
	size_t all, file;
	int64_t burst, per_second, time;
} live_limits = { 16 * MIB, 4 * MIB, 256 * MIB, MIB, 2 * SECOND },
  offline_limits = { GIB, 256 * MIB, 16 * GIB, 0, 10 * MINUTE };

// All that may block.
struct search {
	struct opener_job job;
	struct author author;
	struct author_query query;
	uint64_t streams;
	struct file_look looks[JIT_FORMATS];
};

void subjects_init(struct subjects *s, struct runtime_host *host, void *scout)
{
	const struct limits *limits = host->live ? &live_limits : &offline_limits;
	*s = (struct subjects){ host, scout ? jit_scout_holds(scout) : NULL, .budget = limits->all,
				.round = 1 };
	s->reading = (struct reading){ .index_bytes = limits->file,
				       .burst = limits->burst,
				       .per_second = limits->per_second,
				       .time_limit = limits->time };
	s->reading.pages.opener = scout ? jit_scout_opener(scout) : NULL;
}

static void subject_destroy(struct subject *subject)
{
	for (size_t i = 0; i < JIT_FORMATS; i++)
		reader_deinit(&subject->readers[i]);
	author_deinit(&subject->author);
	map_deinit(&subject->noted.digests);
	free(subject);
}

static void drop(struct subjects *s, struct subject *subject)
{
	map_remove(&s->by_pid, (uint32_t)subject->author.pid);
	subject_destroy(subject);
}

static struct subject *subject_in(const struct map_slot *slot)
{
	return (struct subject *)(uintptr_t)slot->value;
}

void subjects_deinit(struct subjects *s)
{
	map_each(slot, &s->by_pid)
		subject_destroy(subject_in(slot));
	map_deinit(&s->by_pid);
	pages_deinit(&s->reading.pages);
	opener_destroy(s->own_opener);
}

size_t subjects_bytes(const struct subjects *s)
{
	size_t bytes = map_bytes(&s->by_pid) + pages_bytes(&s->reading.pages);
	map_each(slot, &s->by_pid) {
		const struct subject *subject = subject_in(slot);
		bytes += sizeof(*subject) + map_bytes(&subject->noted.digests);
		for (size_t i = 0; i < JIT_FORMATS; i++)
			bytes += reader_bytes(&subject->readers[i]);
	}
	return bytes;
}

void subjects_begin_round(struct subjects *s)
{
	s->round++;
	s->reading.spent = 0;
	VEC(struct map_slot) gone = { 0 };
	map_each(slot, &s->by_pid)
		if (!table_process(s->host->table, (int32_t)slot->key))
			vec_push(&gone, *slot);
	vec_each(slot, &gone)
		drop(s, subject_in(slot));
	vec_free(&gone);
}

static struct subject *find_oldest(const struct subjects *s, const struct subject *spared)
{
	struct subject *oldest = NULL;
	map_each(slot, &s->by_pid) {
		struct subject *each = subject_in(slot);
		if (each != spared && (!oldest || each->sampled < oldest->sampled))
			oldest = each;
	}
	return oldest;
}

// False if none is large enough to be worth it.
static bool thin_largest(struct subjects *s)
{
	struct reader *largest = NULL;
	size_t most = LEAST_THINNED;
	map_each(slot, &s->by_pid) {
		for (size_t i = 0; i < JIT_FORMATS; i++) {
			struct reader *each = &subject_in(slot)->readers[i];
			if (code_index_bytes(&each->index) > most) {
				most = code_index_bytes(&each->index);
				largest = each;
			}
		}
	}
	if (largest)
		reader_thin(largest, most / 2);
	return largest;
}

// One that is dropped has its files read again when it is next sampled. Busy ones would so push
// each other out without end, and give up part of their indexes instead.
static void make_room(struct subjects *s, const struct subject *spared)
{
	s->reading.grown = 0;
	while (s->by_pid.count > SUBJECTS_MAX || subjects_bytes(s) > s->budget) {
		struct subject *oldest = find_oldest(s, spared);
		if (!oldest)
			break;
		if (s->by_pid.count > SUBJECTS_MAX || oldest->sampled < spared->sampled - IDLE ||
		    !thin_largest(s))
			drop(s, oldest);
	}
}

static void run_search(struct opener_job *job)
{
	struct search *search = (struct search *)job;
	struct author *author = &search->author;
	author_search(author, &search->query);
	for (size_t i = 0; i < JIT_FORMATS; i++) {
		struct stat status;
		int fd = author->files[i].fd;
		if (fd >= 0 && fstat(fd, &status) == 0)
			search->looks[i] =
				(struct file_look){ fd, status.st_dev, status.st_ino,
						    (uint64_t)status.st_size,
						    clock_from_timespec(status.st_mtim) };
	}
	struct file_look *dump = &search->looks[JIT_DUMP];
	if (author->alive && dump->fd >= 0 && search->streams)
		unflushed_read(author->pid, search->streams, dump->fd, dump->size, &dump->tail);
}

static void discard_search(struct opener_job *job)
{
	struct search *search = (struct search *)job;
	author_deinit(&search->author);
	free(search->query.marker.path);
	buf_deinit(&search->looks[JIT_DUMP].tail);
	free(search);
}

// Sees what its mappings say. A child's copy of its parent's marker is no use to it.
static struct author_marker survey(struct subjects *s, struct subject *subject,
				   struct process *process)
{
	const struct mapping *marker = NULL;
	struct mapping *libc = NULL;
	vec_each(mapping, &process->space->mappings) {
		const char *path = mapping->binding.source->claim.path, *slash = strrchr(path, '/');
		const char *name = slash ? slash + 1 : "";
		if (author_pid_in_path(path, JIT_DUMP) &&
		    (!process->inherited || mapping->binding.time >= process->since))
			marker = mapping;
		else if (text_starts_with(name, "libc.so") || text_starts_with(name, "libc-2."))
			libc = mapping;
		else if (strcmp(name, "libcoreclr.so") == 0)
			subject->remedy = JIT_DOTNET_WITHOUT_FILE;
		else if (strcmp(name, "node") == 0 || strcmp(name, "nodejs") == 0 ||
			 text_starts_with(name, "libnode.so"))
			subject->remedy = JIT_NODE_WITHOUT_FILE;
	}
	if (!marker)
		return (struct author_marker){ 0 };
	if (libc && s->host->same_host && !subject->streams_asked)
		s->host->find_symbol(s->host, process, libc, "_IO_list_all", &subject->streams);
	subject->streams_asked = libc;
	const struct file_claim *claim = &marker->binding.source->claim;
	return (struct author_marker){ marker->start, marker->end, claim->inode,
				       mem_string(claim->path) };
}

// Unix nanoseconds before which the process cannot have written anything.
static int64_t earliest_write(const struct runtime_host *host, const struct subject *subject)
{
	if (host->live || (host->monotonic && host->wall_offset != INT64_MAX))
		return host->wall_offset + subject->born - STAMP_ERROR;
	// The offset comes from the recording's own stamp, which a copy makes later.
	int64_t offset = MIN(host->wall_offset, clock_wall() - clock_monotonic());
	return offset + subject->born - CLOCK_ERROR;
}

// One that the process had open is spared the tests that a step of the clock would upset.
static bool is_stale(const struct runtime_host *host, const struct subject *subject,
		     enum jit_format format, int64_t mtime)
{
	if (subject->author.files[format].proven)
		return subject->born && !host->symfs && mtime < earliest_write(host, subject);
	return mtime < MAX(earliest_write(host, subject),
			   author_start_time(&subject->author) - STAMP_ERROR);
}

static struct author best_known(const struct subjects *s, const struct subject *subject,
				int64_t seen)
{
	const struct author *own = &subject->author;
	if (s->holds && own->files[JIT_MAP].fd < 0 && own->files[JIT_DUMP].fd < 0) {
		struct author held =
			holds_lend(s->holds, own->pid, earliest_write(s->host, subject), seen);
		if (held.inner_pid)
			return held;
	}
	return author_copy(own);
}

static struct search *prepare_search(struct subjects *s, struct subject *subject,
				     const struct runtime_sample *sample)
{
	const struct runtime_host *host = s->host;
	int64_t ended = host->written > 0 ? MIN(host->written, clock_wall()) : clock_wall();
	int64_t seen = host->wall_offset == INT64_MAX ? ended : sample->time + host->wall_offset;
	struct search *search = mem_zeroed(1, sizeof(*search));
	int32_t pid = subject->author.pid;
	search->job = (struct opener_job){ run_search, discard_search,
					   host->same_host ? author_lane(pid) : 0 };
	search->author = best_known(s, subject, seen);
	subject->searches++;
	search->query =
		(struct author_query){ seen,
				       survey(s, subject, sample->process),
				       .thorough = !(subject->searches & (subject->searches - 1)),
				       .wants_memory = true,
				       .after_the_fact = !host->live,
				       .same_host = host->same_host,
				       .ended = host->live ? INT64_MAX : ended + LATE_FILE,
				       .symfs = host->symfs };
	search->streams = subject->streams;
	for (size_t i = 0; i < JIT_FORMATS; i++)
		search->looks[i].fd = -1;
	return search;
}

static void look_again(struct subjects *s, struct subject *subject,
		       const struct runtime_sample *sample)
{
	struct pages *pages = &s->reading.pages;
	if (!pages->opener)
		pages->opener = s->own_opener = opener_create(&(struct error){ 0 });
	struct search *search = pages->opener ? prepare_search(s, subject, sample) : NULL;
	subject->out_of_reach = !search || !opener_call(pages->opener, &search->job);
	if (subject->out_of_reach) {
		pages->timeouts++;
		return;
	}
	author_deinit(&subject->author);
	subject->author = search->author;
	search->author = author_of(0);
	// Once the process has gone, the pages that are kept are all there is.
	struct paged_file *memory = &subject->memory;
	*memory = (struct paged_file){ subject->author.memory, memory->serial, search->job.lane,
				       INT64_MAX, .is_memory = true };
	memory->failed = memory->fd < 0;
	memory->serial = memory->failed ? memory->serial : ++s->reading.serials;
	for (enum jit_format format = 0; format < JIT_FORMATS; format++) {
		struct file_look *look = &search->looks[format];
		look->stale = look->fd >= 0 && is_stale(s->host, subject, format, look->mtime);
		reader_look(&subject->readers[format], look);
	}
	discard_search(&search->job);
}

static int64_t first_mapped(const struct process *process)
{
	int64_t time = INT64_MAX;
	vec_each(mapping, &process->space->mappings)
		time = MIN(time, mapping->binding.time);
	return time;
}

// A process that is read from /proc again gets a new `since`, but keeps its mappings' times.
static bool is_same_program(const struct subject *subject, const struct process *process)
{
	return subject->since == process->since ||
	       (!process->inherited && subject->first_mapped == first_mapped(process));
}

static struct subject *add(struct subjects *s, const struct process *process)
{
	struct subject *subject = mem_zeroed(1, sizeof(*subject));
	subject->first_mapped = first_mapped(process);
	subject->born =
		process->inherited || subject->first_mapped > process->since ? process->since : 0;
	subject->author = author_of(process->pid);
	for (enum jit_format format = 0; format < JIT_FORMATS; format++)
		subject->readers[format] = reader_of(&s->reading, format);
	map_put_pointer(&s->by_pid, (uint32_t)process->pid, subject);
	return subject;
}

struct subject *subjects_find(struct subjects *s, const struct runtime_sample *sample)
{
	const struct process *process = sample->process;
	struct subject *subject = map_get_pointer(&s->by_pid, (uint32_t)process->pid);
	if (subject && !is_same_program(subject, process)) {
		drop(s, subject);
		subject = NULL;
	}
	subject = subject ? subject : add(s, process);
	subject->since = process->since;
	subject->sampled = sample->time;
	if (s->by_pid.count > SUBJECTS_MAX || s->reading.grown > s->budget / 16)
		make_room(s, subject);
	if (subject->round != s->round)
		look_again(s, subject, sample);
	subject->round = s->round;
	return subject;
}

#include "process/table.h"

#include "base/text.h"

#define MAX_GENERATIONS 16

static struct thread *find_thread(const struct table *table, int32_t tid)
{
	return map_get_pointer(&table->threads, (uint32_t)tid);
}

// A process goes with its last thread.
static void remove_thread(struct table *table, struct thread *thread)
{
	struct process *process = thread->process;
	*thread->link = thread->next;
	if (thread->next)
		thread->next->link = thread->link;
	map_remove(&table->threads, (uint32_t)thread->tid);
	free(thread);
	if (process->threads)
		return;
	map_remove(&table->processes, (uint32_t)process->pid);
	space_release(&process->space, &table->mappings);
	free(process->cgroup);
	free(process);
}

static void remove_process(struct table *table, struct process *process)
{
	for (struct thread *thread = process ? process->threads : NULL, *next; thread;
	     thread = next) {
		next = thread->next;
		remove_thread(table, thread);
	}
}

void table_deinit(struct table *table)
{
	VEC(struct process *) all = { 0 };
	map_each(slot, &table->processes)
		vec_push(&all, (struct process *)(uintptr_t)slot->value);
	vec_each(process, &all)
		remove_process(table, *process);
	vec_free(&all);
	map_deinit(&table->processes);
	map_deinit(&table->threads);
	vec_free(&table->departures);
}

struct thread *table_thread(struct table *table, int32_t pid, int32_t tid)
{
	if (pid < 0)
		return NULL;
	tid = tid < 0 ? pid : tid; // As the kernel has it at the very end of an exit.
	struct thread *thread = find_thread(table, tid);
	if (thread && thread->process->pid == pid)
		return thread;
	if (thread)
		remove_thread(table, thread);
	if (table->threads.count >= TABLE_MAX_THREADS) {
		table->refused++;
		return NULL;
	}
	struct process *process = table_process(table, pid);
	if (!process) {
		process = mem_zeroed(1, sizeof(*process));
		process->pid = pid;
		process->serial = ++table->last_serial;
		map_put_pointer(&table->processes, (uint32_t)pid, process);
	}
	thread = mem_zeroed(1, sizeof(*thread));
	*thread = (struct thread){ tid, .process = process, .next = process->threads,
				   .link = &process->threads };
	if (thread->next)
		thread->next->link = &thread->next;
	process->threads = thread;
	map_put_pointer(&table->threads, (uint32_t)tid, thread);
	return thread;
}

struct process *table_replace(struct table *table, int32_t pid, int64_t time)
{
	remove_process(table, table_process(table, pid));
	struct thread *thread = table_thread(table, pid, pid);
	if (!thread)
		return NULL;
	thread->process->since = time;
	thread->process->described = true;
	return thread->process;
}

void table_rename(struct table *table, int32_t pid, int32_t tid, const char *name)
{
	struct thread *thread = table_thread(table, pid, tid);
	if (!thread)
		return;
	text_copy(thread->name, sizeof(thread->name), name);
	thread->stamp = 0;
	struct process *process = thread->process;
	if (pid != tid || strcmp(process->name, thread->name) == 0)
		return;
	text_copy(process->name, sizeof(process->name), name);
	for (struct thread *each = process->threads; each; each = each->next)
		each->stamp = 0;
}

void table_fork(struct table *table, int32_t pid, int32_t tid, int32_t parent_pid,
		int32_t parent_tid, int64_t time)
{
	char name[TASK_NAME_BYTES] = "";
	const struct thread *creator = find_thread(table, parent_tid);
	if (creator && creator->process->pid == parent_pid)
		memcpy(name, creator->name, sizeof(name));
	if (pid != tid) {
		// The same tid may linger in this process, as a thread that has exited.
		struct thread *thread = table_thread(table, pid, tid);
		if (thread)
			thread->exited = 0;
		table_rename(table, pid, tid, name);
		return;
	}
	struct process *child = table_replace(table, pid, time);
	if (!child)
		return;
	const struct process *parent = pid == parent_pid ? NULL : table_process(table, parent_pid);
	child->parent_pid = parent_pid;
	child->inherited = true;
	child->described = parent && parent->described;
	if (parent) {
		child->space = space_share(parent->space);
		child->cgroup = parent->cgroup ? mem_string(parent->cgroup) : NULL;
	}
	table_rename(table, pid, pid, *name || !parent ? name : parent->name);
}

// Other threads die in an exec, and if one of them made the call, it takes over the pid.
void table_exec(struct table *table, int32_t pid, const char *name, int64_t time)
{
	struct process *before = table_process(table, pid);
	int32_t parent_pid = before ? before->parent_pid : 0;
	SCOPED(mem_release)
	char *cgroup = before && before->cgroup ? mem_string(before->cgroup) : NULL;
	struct process *process = table_replace(table, pid, time);
	if (!process)
		return;
	process->parent_pid = parent_pid;
	process->cgroup = cgroup;
	cgroup = NULL;
	process->in_exec = true;
	table_rename(table, pid, pid, name);
}

void table_map(struct table *table, int32_t pid, struct mapping mapping)
{
	struct process *process = table_process(table, pid);
	if (!process && table_thread(table, pid, pid))
		process = table_process(table, pid);
	if (!process || mapping.start >= mapping.end)
		binding_release(&mapping.binding);
	else if (!space_map(&process->space, mapping, table->mappings < TABLE_MAX_MAPPINGS,
			    &table->mappings))
		table->refused++;
}

void table_exit(struct table *table, struct thread *thread, int64_t time)
{
	if (thread->exited)
		return;
	thread->exited = MAX(time, 1);
	vec_push(&table->departures, (struct departure){ thread->tid, thread->exited });
}

void table_expire(struct table *table, int64_t time)
{
	// In batches, since the rest of the list moves up each time.
	if (!table->departures.count ||
	    table->departures.items[0].time > time - TABLE_KEEP_EXITED * 5 / 4)
		return;
	size_t gone = 0;
	for (; gone < table->departures.count; gone++) {
		struct departure departure = table->departures.items[gone];
		if (departure.time > time - TABLE_KEEP_EXITED)
			break;
		struct thread *thread = find_thread(table, departure.tid);
		if (thread && thread->exited == departure.time)
			remove_thread(table, thread);
	}
	vec_remove(&table->departures, 0, gone);
}

int32_t table_living_tid(const struct table *table, const struct process *process)
{
	const struct thread *leader = find_thread(table, process->pid);
	if (leader && !leader->exited)
		return process->pid;
	for (const struct thread *thread = process->threads; thread; thread = thread->next)
		if (!thread->exited)
			return thread->tid;
	return process->pid;
}

int32_t table_living_ancestor(const struct table *table, const struct process *process)
{
	for (unsigned i = 0; i < MAX_GENERATIONS; i++) {
		int32_t pid = process->parent_pid;
		process = pid > 0 ? table_process(table, pid) : NULL;
		if (!process)
			break;
		// The table is behind the times, so only the kernel can say.
		if (getpgid(pid) >= 0)
			return pid;
	}
	return 0;
}

#include "agent/gpu/blame.h"

#include <stdio.h>

#include "base/mem.h"
#include "base/units.h"

// A wedged GPU hangs on every question, and each hang stalls all the other GPUs for the timeout. So
// the first costs only its probe, but a second rests the whole device.
static struct gpu_verdict rest(struct gpu_blame *blame, struct gpu_call call, int64_t now)
{
	struct gpu_device_cautions *device = &blame->cautions.devices[call.device];
	int64_t *length = &blame->rests[call.device];
	uint32_t probe = UINT32_C(1) << call.probe;
	if (!*length || now - device->rest_end > GPU_LONGEST_REST) {
		device->resting = probe;
		*length = GPU_FIRST_REST;
	} else {
		device->resting = device->resting == probe ? probe : UINT32_MAX;
		*length = MIN(*length * 2, GPU_LONGEST_REST);
	}
	device->rest_end = now + *length;
	struct gpu_verdict verdict = { 0 };
	snprintf(verdict.text, sizeof(verdict.text), "going on without that %s for %s",
		 device->resting == probe || call.device == GPU_ALL_DEVICES ? "reading" : "GPU",
		 units_duration(*length).text);
	return verdict;
}

static struct gpu_verdict back_off(struct gpu_blame *blame, int64_t started, int64_t now)
{
	if (!blame->delay || now - started > GPU_LONGEST_DELAY)
		blame->delay = GPU_FIRST_DELAY;
	else
		blame->delay = MIN(blame->delay * 2, GPU_LONGEST_DELAY);
	struct gpu_verdict verdict = { .delay = blame->delay };
	snprintf(verdict.text, sizeof(verdict.text), "starting it again in %s",
		 units_duration(blame->delay).text);
	return verdict;
}

// Where something is learned there is no delay, as there is only so much to learn.
struct gpu_verdict gpu_blame(struct gpu_blame *blame, enum gpu_ending ending, struct gpu_call call,
			     int64_t started, int64_t now)
{
	struct gpu_cautions *cautions = &blame->cautions;
	cautions->restarted = true;
	bool at_fault = ending != GPU_ENDED_FROM_OUTSIDE;
	if (at_fault && call.activity == GPU_OPENING) {
		// When the fallback is no better, the first way gets another chance after the
		// delay.
		cautions->open_by_fallback =
			call.way == GPU_WAY_FIRST && !cautions->open_by_fallback;
		if (cautions->open_by_fallback)
			return (struct gpu_verdict){ .text = "going on without the library" };
	}
	if (at_fault && call.activity == GPU_READING && call.device <= GPU_ALL_DEVICES &&
	    call.probe < PERFSNAP_MAX_PROBES) {
		// With no other way to read it, one crash may be bad luck.
		int64_t *crash = &blame->crashes[call.device];
		if (call.way == GPU_WAY_ONLY && ending == GPU_CRASHED &&
		    (!*crash || now - *crash > GPU_LONGEST_REST)) {
			*crash = now;
			return back_off(blame, started, now);
		}
		uint32_t *by_fallback = &cautions->devices[call.device].by_fallback;
		bool news = call.way == GPU_WAY_FIRST && !(*by_fallback >> call.probe & 1);
		if (news)
			*by_fallback |= UINT32_C(1) << call.probe;
		// A hang is likely the driver's, which the fallback would meet as well.
		if (!news || ending == GPU_HUNG)
			return rest(blame, call, now);
		return (struct gpu_verdict){ .text = "that reading now bypasses the library" };
	}
	return back_off(blame, started, now);
}

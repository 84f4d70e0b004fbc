// Says why there is nothing to show, and offers a way on.
import { span } from "../base/format";
import { fixedRange, MINUTE, rangeOf } from "../base/range";
import { WAIT_EVENT } from "../base/replies";
import { session } from "../base/session";
import { type Change, navigate } from "../base/state";
import type { Message } from "./message";
import type { Query } from "./view";

export function offer(label: string, change: Change): Message["action"] {
  return {
    label,
    run: () => {
      navigate(change);
    },
  };
}

export function explainNoSnapshots(): Message {
  const token = session.sign_in ? " --token-file FILE" : "";
  return {
    title: "Waiting for the first snapshot",
    text: "This page refreshes by itself. An agent sends a snapshot every 10 seconds.\nIf none is running yet, start one:",
    command: `sudo perfsnap-agent --collector ${new URL(".", location.href).href}${token}`,
    waiting: true,
  };
}

/** `covered` is whether a selected host recorded some of the range. */
export function explainEmpty({ state, status, range, filtered }: Query, covered: boolean): Message {
  const { gpu, min_wait, while_waiting_in } = filtered;
  const held = rangeOf(status.first, status.last);
  const follows = state.until || state.name ? "" : "\nThis page refreshes by itself.";
  if (covered && while_waiting_in)
    return {
      title: "No waits match",
      text: `No other thread was recorded during the waits in ${while_waiting_in}.${follows}`,
    };
  if (covered && min_wait)
    return { title: "No waits match", text: `No wait lasted ${min_wait}.${follows}` };
  if (covered && gpu)
    return {
      title: `No samples while a GPU was ${gpu}`,
      text: `No job${state.select && " that matches"} ${state.event === WAIT_EVENT ? "waited" : "ran"} while its GPU was ${gpu}.${follows}`,
    };
  if (state.select && (state.name || (held.since < range.until && held.until > range.since)))
    return {
      title: "No samples match",
      text: `Nothing in this time range matches ${state.select}${follows}`,
      action: offer("Clear the selector", { select: "" }),
    };
  if (covered)
    return {
      title: "No samples in this time range",
      text: `It was recorded, but nothing was running.${follows}`,
    };
  if (state.name)
    return {
      title: "No data in this time range",
      text: `${state.name} is from another time.`,
      action: offer("Show all of it", { since: "", until: "" }),
    };
  const latest = { since: Math.max(held.since, held.until - 15 * MINUTE), until: held.until };
  return {
    title: "No data in this time range",
    text: `The collector has data from ${span(held)}.${follows}`,
    action: offer("Show the latest data", fixedRange(latest)),
  };
}

// "Snapshot now": asks the agents for their latest samples, and opens the result.
import { send } from "../base/api";
import { el, input, select } from "../base/dom";
import { JOB_LABEL } from "../base/replies";
import { withTerms } from "../base/selector";
import { type Change, navigate, readState } from "../base/state";
import { askTo, field } from "../widgets/dialog";
import { completeSelector } from "./completion";

/** What opens all of a named snapshot. */
export function openNamed(name: string): Change {
  const unfiltered = { select: "", event: "", gpu: "", min_wait: "", while_waiting_in: "" };
  return { view: "flame", name, since: "", until: "", zoom: "", ...unfiltered };
}

export function askForSnapshot(): void {
  const usual = `snapshot-${new Date().toISOString().replace(/\.\d+/, "")}`;
  const selector = input("Selector", {
    className: "code",
    value: withTerms(readState().select, { [JOB_LABEL]: null }),
    placeholder: "Every node",
  });
  const window = select("Time", [
    ["last 30s", "The last 30 seconds"],
    ["last 2m", "The last 2 minutes"],
    ["last 5m", "The last 5 minutes"],
    ["for 10s", "The next 10 seconds"],
    ["for 30s", "The next 30 seconds"],
    ["for 1m", "The next minute"],
  ]);
  const frequency = input("Samples a second", {
    type: "number",
    min: "1",
    placeholder: "As usual",
  });
  const waits = input("Also record waits", { type: "checkbox" });
  const ahead = el(
    "div",
    { className: "pair", hidden: true },
    field("Samples a second", frequency),
    el("label", "check", waits, "Also record waits"),
  );
  window.addEventListener("change", () => (ahead.hidden = !window.value.startsWith("for")));
  const name = input("Name", { placeholder: usual, maxLength: 256 });
  const reason = input("Reason", { placeholder: "Optional", maxLength: 4096 });
  const completion = completeSelector(
    selector,
    () => ({}),
    () => undefined,
  );

  askTo({
    title: "Snapshot now",
    text: "The matching agents send their samples at once, and the result is kept under a name.",
    fields: [
      field("Selector", completion.root),
      field("Time", window),
      ahead,
      field("Name", name),
      field("Reason", reason),
    ],
    verb: "Take snapshot",
    busy: "Waiting for the agents…",
    async run(isOpen) {
      const [way = "", time] = window.value.split(" ");
      const kept = name.value.trim() || usual;
      const reply = await send("POST", "trigger", {
        [way]: time,
        ...(way === "for" && { frequency: frequency.value, off_cpu: waits.checked ? "true" : "" }),
        select: selector.value.trim(),
        name: kept,
        reason: reason.value.trim(),
      });
      void reply.body?.cancel(); // The collector has kept it.
      if (isOpen()) navigate(openNamed(kept));
    },
  });
}

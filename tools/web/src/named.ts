// The list of named snapshots, and the reason for the one that is open.
import { get, type Named, NS_PER_MS, type Status } from "./api";
import { find, part } from "./dom";
import { moment } from "./format";
import { fixedRange, type State } from "./state";

const MAX_LISTED = "100";

export class NamedList {
  private readonly list = find("named", HTMLSelectElement);
  private entries: Named[] = [];
  private count = 0;

  constructor(open: (change: Partial<State>) => void) {
    this.list.addEventListener("change", () => {
      const entry = this.entries.find(({ name }) => name === this.list.value);
      if (!entry) {
        open({ name: "", since: "15m", until: "" });
        return;
      }
      const since = Math.floor(entry.start / NS_PER_MS);
      const until = Math.ceil(entry.end / NS_PER_MS);
      open({ name: entry.name, select: "", event: "", ...fixedRange({ since, until }) });
    });
  }

  /** Unless `asked`, it does nothing while the collector holds as many as before. */
  async update(state: State, status: Status, asked: boolean, signal: AbortSignal): Promise<void> {
    if (!asked && status.named === this.count) return;
    this.entries = status.named ? (await get("named", { limit: MAX_LISTED }, signal)).named : [];
    this.count = status.named;
    const options = this.entries.map(
      ({ name, end }) => new Option(`${name} (${moment(end / NS_PER_MS)})`, name),
    );
    const open = this.entries.find(({ name }) => name === state.name);
    if (state.name && !open) options.push(new Option(state.name, state.name));
    this.list.replaceChildren(new Option("All data", ""), ...options);
    this.list.value = state.name;
    this.list.hidden = !options.length;
    part("reason").textContent = open?.reason ?? "";
    part("reason").hidden = !open?.reason;
  }
}

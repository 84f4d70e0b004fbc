// The agents: when each was last heard, its version and the quality of its data; and pauses.
import { get, send } from "../base/api";
import { button, el, fill, input, select, setText } from "../base/dom";
import { ago, count, moment, percent } from "../base/format";
import { type FleetNode, type Nodes, NS_PER_MS, type Pause } from "../base/replies";
import { quote } from "../base/selector";
import { bindSearch, link, readState } from "../base/state";
import { TOLERABLE_SHARE, whatWasLost } from "../shell/quality";
import type { Control, Query, Result, View } from "../shell/view";
import { badge, bar, card, tile } from "../widgets/card";
import { askTo, field } from "../widgets/dialog";
import { type Column, Table } from "../widgets/table";

const MOST_NODES = "10000";

function stateOf({
  connected,
  paused,
  pause,
}: FleetNode): [text: string, look: string, explanation: string] {
  if (!connected)
    return ["Not connected", "bad", "It does not poll, so it cannot be triggered or paused."];
  if (paused) return ["Paused", "poor", "It has stopped sampling."];
  return pause
    ? ["Pausing", "poor", "It has yet to stop sampling."]
    : ["Connected", "good", "It can be triggered and paused."];
}

function labelsOf(node: FleetNode): string {
  const others = Object.entries(node.labels).filter(([key]) => key !== "host");
  return others.map(([key, value]) => `${key}=${value}`).join(", ");
}

function isPoor({ quality }: FleetNode): boolean {
  return (
    whatWasLost(quality).length > 0 ||
    Math.max(quality.cut_share, quality.unnamed_share) > TOLERABLE_SHARE
  );
}

function columns(now: number): Column<FleetNode>[] {
  const share = (
    key: "cut_share" | "unnamed_share",
    title: string,
    hint: string,
  ): Column<FleetNode> => ({
    title,
    hint,
    look: "number minor",
    cell: ({ quality }) =>
      quality.samples
        ? el("span", quality[key] > TOLERABLE_SHARE ? "warn" : "", percent(quality[key], 1))
        : "–",
    sort: [key, (node) => node.quality[key]],
  });
  return [
    {
      title: "Node",
      look: "name",
      cell: (node) => [
        link(
          "row",
          { view: "overview", name: "", select: `{host=${quote(node.host)}}` },
          node.host,
        ),
        el("span", { className: "muted aside", title: labelsOf(node) }, labelsOf(node)),
      ],
      sort: ["host", (node) => node.host],
    },
    {
      title: "State",
      cell: (node) => badge(...stateOf(node)),
      sort: ["state", (node) => 2 * Number(!node.connected) + Number(node.paused)],
    },
    {
      title: "Last contact",
      look: "number",
      cell: (node) => ago(node.last_contact, now),
      sort: ["contact", (node) => -node.last_contact],
    },
    {
      title: "Last upload",
      look: "number minor",
      cell: (node) => (node.last_upload === null ? "never" : ago(node.last_upload, now)),
      sort: ["upload", (node) => -(node.last_upload ?? 0)],
    },
    {
      title: "Version",
      look: "minor",
      cell: (node) => node.version || "–",
      sort: ["version", (node) => node.version],
    },
    {
      title: "Kernel",
      look: "muted minor",
      cell: (node) => `${node.kernel} ${node.arch}`.trim() || "–",
      sort: ["kernel", (node) => node.kernel],
    },
    {
      title: "CPUs",
      look: "number minor",
      cell: (node) => String(node.cpus || "–"),
      sort: ["cpus", (node) => node.cpus],
    },
    share(
      "cut_share",
      "Cut short",
      "Samples of the last 5 to 10 minutes whose stack does not reach its root",
    ),
    share(
      "unnamed_share",
      "Unnamed",
      "Samples of the last 5 to 10 minutes whose innermost frame has no name",
    ),
    {
      title: "Lost",
      hint: "In the last 5 to 10 minutes",
      look: "minor",
      cell: ({ quality }) => {
        const [lost, notices] = [whatWasLost(quality), quality.notices ?? []];
        return [
          lost[0]
            ? badge(lost[0] + (lost.length > 1 ? ", …" : ""), "poor", lost.join("\n"))
            : el("span", "muted", "Nothing"),
          " ",
          notices.length > 0 && badge(count(notices.length, "notes"), "", notices.join("\n")),
        ];
      },
      sort: ["lost", (node) => whatWasLost(node.quality).length],
    },
  ];
}

export class NodesView implements View {
  readonly title = "Nodes";
  readonly controls: Control[] = [];
  readonly isLive = true;
  readonly drawn: View["drawn"] = ["search", "sort"];
  private data: { reply: Nodes; pauses: Pause[] } | null = null;
  private readonly tiles = el("div", "tiles");
  private readonly pauses = el("div", { id: "pauses" });
  private readonly summary = el("span", { id: "summary", className: "muted" });
  private readonly filter = input("Filter nodes", {
    id: "search",
    className: "end",
    type: "search",
    placeholder: "Filter",
  });
  private readonly followFilter = bindSearch(this.filter);
  private readonly table = new Table<FleetNode>("nodes");
  private readonly pause = button(
    "",
    () => {
      this.askToPause();
    },
    "Pause profiling…",
  );
  readonly root = el(
    "div",
    "view",
    this.pauses,
    this.tiles,
    card("Nodes", "", bar("Nodes", this.summary, this.filter, this.pause), this.table.root),
  );

  constructor(private readonly refresh: () => void) {}

  async load({ signal }: Query): Promise<Result> {
    const parameters = { limit: MOST_NODES };
    const [reply, { pauses }] = await Promise.all([
      get("nodes", parameters, signal),
      get("pauses", {}, signal),
    ]);
    this.data = { reply, pauses };
    return { source: ["nodes", parameters] };
  }

  draw(): void {
    if (!this.data) return;
    const { reply, pauses } = this.data;
    const { nodes, total, connected, paused } = reply;
    this.followFilter();
    const versions = [...new Set(nodes.map((node) => node.version).filter(Boolean))];
    const cpus = nodes.reduce((all, node) => all + node.cpus, 0);
    fill(
      this.tiles,
      tile(
        "Connected",
        el("span", "", String(connected), el("small", "", ` of ${total}`)),
        `with ${count(cpus, "CPUs")} in all`,
      ),
      tile(
        "Paused",
        String(paused),
        pauses.length ? `by ${count(pauses.length, "pauses")}` : "no pause is in force",
      ),
      tile(
        "Poor data",
        String(nodes.filter(isPoor).length),
        "with losses, or over 5% cut or unnamed",
      ),
      tile("Versions", String(versions.length), versions.join(", ")),
    );
    this.pauses.hidden = !pauses.length;
    fill(this.pauses, ...pauses.map((pause) => this.banner(pause)));
    setText(
      this.summary,
      nodes.length < total
        ? `The first ${nodes.length} of ${total}`
        : "Heard from in the last 10 minutes",
    );
    const wanted = readState().search.toLowerCase();
    const matches = (node: FleetNode) =>
      [node.host, labelsOf(node), node.version, node.kernel]
        .join(" ")
        .toLowerCase()
        .includes(wanted);
    const none = total
      ? "No node matches."
      : "No agent has been in touch. Start one with --collector.";
    this.table.show(columns(reply.now), nodes.filter(matches), { order: "host", none });
  }

  private banner(pause: Pause): HTMLElement {
    const where = pause.select || "every node";
    const end =
      pause.until === null ? "until it is resumed" : `until ${moment(pause.until / NS_PER_MS)}`;
    const resume = () => {
      askTo({
        title: "Resume profiling",
        text: `This ends the pause of ${where}, which was for: ${pause.reason}`,
        verb: "Resume",
        busy: "Resuming…",
        run: async () => {
          await send("DELETE", "pauses", { id: pause.id });
          this.refresh();
        },
      });
    };
    const progress = ` ${pause.paused} of ${count(pause.nodes, "nodes")} stopped, since ${moment(pause.since / NS_PER_MS)} and ${end}.`;
    return el(
      "div",
      "banner bar",
      el("b", "", `Paused on ${where}: ${pause.reason}`),
      progress,
      button("end", resume, "Resume…"),
    );
  }

  private askToPause(): void {
    const nodes = input("Nodes", {
      className: "code",
      placeholder: 'Every node, or such as {region="eu"}',
    });
    const time = select("For", [
      ["15m", "15 minutes"],
      ["1h", "1 hour"],
      ["24h", "24 hours"],
      ["", "Until it is resumed"],
    ]);
    const reason = input("Reason", { required: true, autofocus: true });
    time.value = "1h";
    askTo({
      title: "Pause profiling",
      text: "The matching agents stop sampling. Nothing is recorded there meanwhile.",
      fields: [field("Nodes", nodes), field("For", time), field("Reason", reason)],
      verb: "Pause",
      busy: "Pausing…",
      run: async () => {
        await send("POST", "pauses", {
          select: nodes.value.trim(),
          for: time.value,
          reason: reason.value.trim(),
        });
        this.refresh();
      },
    });
  }
}

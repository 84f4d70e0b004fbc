// Two ranges, selectors or snapshots compared: a verdict, the functions in rank, and a flame graph.
import { explain, get, statusOf } from "../base/api";
import { type Child, colourKey, el, fill, follow, input } from "../base/dom";
import { count, figure, growth, percent, signed, weight } from "../base/format";
import { fixedRange } from "../base/range";
import { rateOf } from "../base/rates";
import type { Changed, Diff, DiffSide, Quality, Verdict } from "../base/replies";
import { type Change, link, navigate, readState } from "../base/state";
import { isDark } from "../base/theme";
import type { Control, Query, Result, View } from "../shell/view";
import { badge, card } from "../widgets/card";
import { iconButton } from "../widgets/icons";
import { changeColour } from "../widgets/palette";
import { inlineToggle, type Picture, ProfileCard, toggle } from "../widgets/profile";
import { type Column, Table } from "../widgets/table";
import { fact } from "../widgets/tooltip";
import { buildTree, type Frame, plainName } from "../widgets/tree";
import { resolveSide, SideCard, sideOf } from "./diff_side";
import { kindSwatch } from "./functions";

const MOST_NODES = "100000";
const LEAST_ERRORS = 3; // Standard errors of sampling, for a frame's change to get a colour.

const VERDICTS: Record<Verdict, [text: string, look: string, explanation: string]> = {
  regressed: ["Regressed", "bad", "It grew by more than noise explains."],
  improved: ["Improved", "good", "It shrank by more than noise explains."],
  same: ["Within noise", "", "The change is small, or noise could explain it."],
  moved: ["Moved", "", "Its time only came from, or went to, its caller or another name."],
  follows: ["Follows", "", "It changed only with a function that it calls, or that calls it."],
  unknown: ["Unknown", "poor", "A side has no samples."],
};

/** An amount of this diff, such as cores, and what it is in. */
function measureOf(diff: Diff): { format: (amount: number) => string; unit: string } {
  if (diff.per !== "second")
    return { format: (amount) => weight(amount, diff.unit), unit: "for each unit of work" };
  const rate = rateOf(diff.event, diff.unit);
  return { format: (amount) => figure((amount * rate.scale) / 1e9), unit: rate.unit };
}

/** A frame is as wide as its two sides together, so one that is new or gone still shows. */
function pictureOf(diff: Diff): Picture | null {
  const { nodes = [], names = [] } = diff;
  const tree = buildTree({
    nodes: nodes.map(([depth, name, kind, total, self, was, selfWas]) => [
      depth,
      name,
      kind,
      total + was,
      self + selfWas,
    ]),
    names,
    hidden_nodes: 0,
  });
  if (!tree?.root.total) return null;
  const { format, unit } = measureOf(diff);
  const sides = (frame: Frame) => {
    const [, , , after = 0, , before = 0] = nodes[frame.index] ?? [];
    return { before, after, expected: before * (1 + diff.drift) };
  };
  const oneSample = {
    before: diff.total.before / (diff.before.samples || 1),
    after: diff.total.after / (diff.after.samples || 1),
  };
  const change = (frame: Frame) => {
    const { after, expected } = sides(frame);
    const error = Math.sqrt(after * oneSample.after + expected * oneSample.before);
    if (Math.abs(after - expected) <= LEAST_ERRORS * error) return 0;
    return (
      Math.sign(after - expected) *
      Math.sqrt(Math.abs(after - expected) / Math.max(after, expected))
    );
  };
  const remark = (frame: Frame) => growth(sides(frame).expected, sides(frame).after);
  const key = (level: number, text: string) => colourKey(changeColour(level, isDark()), text);
  return {
    tree,
    summary: "As wide as both sides together",
    colour: (frame) => changeColour(change(frame), isDark()),
    remark: (frame) => (change(frame) ? remark(frame) : ""),
    describe: (frame) => [
      el("strong", "", plainName(frame.name)),
      fact("Before", `${format(sides(frame).before)} ${unit}`),
      fact("After", `${format(sides(frame).after)} ${unit}`),
      fact(diff.drift ? "Change, less drift" : "Change", remark(frame)),
    ],
    legend: () => [key(-0.8, "less"), key(0, "within sampling error"), key(0.8, "more")],
  };
}

function headline(diff: Diff): Child[] {
  const { format, unit } = measureOf(diff);
  const { before, after, margin } = diff.total;
  const [text, look, explanation] = VERDICTS[diff.verdict];
  if (diff.verdict === "unknown")
    return [badge(text, look, explanation), el("span", "", diff.notices.join("; ") || explanation)];
  const noise = margin === null ? "" : `, noise ±${percent(margin, 1)}`;
  const drift =
    Math.abs(diff.drift) < 0.005
      ? ""
      : `. A drift of ${growth(1, 1 + diff.drift)} that most functions share is set aside`;
  return [
    badge(text, look, explanation),
    " ",
    el("b", "", `${format(before)} → ${format(after)} ${unit}`),
    " ",
    el("span", "muted", `${growth(before, after)}${noise}${drift}`),
  ];
}

function columns(diff: Diff): Column<Changed>[] {
  const { format, unit } = measureOf(diff);
  const tone = ({ verdict }: Changed) =>
    verdict === "regressed" ? "worse" : verdict === "improved" ? "better" : "muted";
  return [
    {
      title: "Function",
      look: "name",
      cell: ({ name, kind, path }) => [
        kindSwatch(kind),
        link(
          { className: "row code", title: path.map(plainName).join(" › ") },
          () => ({
            search: readState().search === plainName(name) ? "" : plainName(name),
            zoom: "",
          }),
          plainName(name),
        ),
      ],
    },
    {
      title: "Mostly under",
      hint: "The caller under which it changed most",
      look: "name minor muted",
      cell: ({ caller }) =>
        caller && el("span", { className: "code", title: caller.name }, plainName(caller.name)),
    },
    {
      title: "Before",
      hint: `With callees, in ${unit}`,
      look: "number minor",
      cell: (row) => format(row.before),
    },
    {
      title: "After",
      hint: `With callees, in ${unit}`,
      look: "number minor",
      cell: (row) => format(row.after),
    },
    {
      title: "Growth",
      hint: `In ${unit}`,
      look: "number strong",
      cell: (row) => el("span", tone(row), signed(row.growth, format)),
    },
    {
      title: "Change",
      look: "number",
      cell: (row) => el("span", tone(row), row.change === null ? "new" : growth(1, 1 + row.change)),
    },
    {
      title: "Noise",
      hint: "The change that noise could explain",
      look: "number minor muted",
      cell: (row) =>
        row.margin !== null &&
        el("span", { title: `From ${row.noise}` }, `±${percent(row.margin, 1)}`),
    },
    {
      title: "Verdict",
      look: "minor",
      cell: ({ verdict, follows }) => {
        const [text, look, explanation] = VERDICTS[verdict];
        return badge(
          text,
          look,
          follows ? `It changed only with ${plainName(follows)}.` : explanation,
        );
      },
    },
  ];
}

export class DiffView implements View {
  readonly title = "Diff";
  readonly controls: Control[] = ["range", "select", "event", "group", "filters"];
  readonly drawn: View["drawn"] = ["search", "zoom"];
  /** A refusal is shown below the sides, so that they can be put right. */
  private diff: Diff | string = "";
  private after: Change = {};
  private readonly sides = [
    new SideCard("before", "Before"),
    new SideCard("after", "After"),
  ] as const;
  private readonly headline = el("span", { id: "verdict" });
  private readonly per = input("Work done", {
    id: "per",
    placeholder: "N,M",
    title: "The work that each side did, such as requests served",
  });
  private readonly absolute = toggle(
    "absolute",
    "absolute",
    "Keep drift",
    "Do not set aside the change that most functions share",
  );
  private readonly table = new Table<Changed>("changes");
  private readonly profile = new ProfileCard("Difference", [inlineToggle()], () => this.after);
  readonly root: HTMLElement;

  constructor() {
    this.per.addEventListener("change", () => {
      navigate({ per: this.per.value.replace(/\s/g, "") });
    });
    const swap = iconButton("swap", "Swap the sides", () => {
      const state = readState();
      navigate({
        before: sideOf(state, "after"),
        after: sideOf(state, "before"),
        before_select: state.after_select,
        after_select: state.before_select,
        per: state.per.split(",").reverse().join(","),
      });
    });
    const work = el("label", "labelled end", el("span", "", "Work done"), this.per);
    this.root = el(
      "div",
      "view",
      el("div", "pair", ...this.sides.map((side) => side.root)),
      card(
        "Changes",
        "short",
        el("div", "bar", this.headline, work, this.absolute.root, swap),
        this.table.root,
      ),
      this.profile.root,
    );
  }

  async load(query: Query): Promise<Result> {
    const { state, signal } = query;
    const [before, after] = await Promise.all([
      resolveSide(query, "before"),
      resolveSide(query, "after"),
    ]);
    const earlier = fixedRange(before.range);
    const later = { ...fixedRange(after.range), name: after.name, select: after.select };
    const parameters = {
      ...query.stacks,
      ...later,
      before_since: earlier.since,
      before_until: earlier.until,
      before_name: before.name,
      before_select: before.select || "{}",
      per: state.per,
      absolute: state.absolute,
    };
    const mendable = (failure: unknown) => {
      if (![400, 404, 422].includes(statusOf(failure) ?? 0)) throw failure;
      return explain(failure);
    };
    const [diff] = await Promise.all([
      get("diff", { ...parameters, max_nodes: MOST_NODES }, signal).catch(mendable),
      this.sides[0].load(query, before).catch(mendable),
      this.sides[1].load(query, after).catch(mendable),
    ]);
    signal.throwIfAborted();
    this.diff = diff;
    this.after = later;
    const result: Result = {
      downloads: { route: "diff", parameters },
      source: ["diff", parameters],
    };
    const picture = typeof diff === "string" || diff.verdict === "unknown" ? null : pictureOf(diff);
    this.profile.set(picture);
    this.profile.root.hidden = this.table.root.hidden = !picture;
    if (typeof diff === "string") return result;
    const { event, unit, notices, hidden_nodes } = diff;
    const quality = (side: DiffSide): Quality => ({ ...side, event, unit, total: side.weight });
    return {
      ...result,
      quality: {
        Before: quality(diff.before),
        After: { ...quality(diff.after), notices, hidden_nodes },
      },
    };
  }

  draw(): void {
    const { diff } = this;
    const { per, search } = readState();
    follow(this.per, per);
    this.absolute.draw();
    for (const side of this.sides) side.draw(typeof diff === "string" ? "" : diff.event);
    if (typeof diff === "string") {
      fill(this.headline, el("span", "problem", diff));
      return;
    }
    fill(this.headline, ...headline(diff));
    this.headline.title = `Replicas: ${diff.before.replicas} before and ${diff.after.replicas} after, with ${count(diff.before.samples + diff.after.samples, "samples")} in all`;
    this.table.show(columns(diff), diff.functions, {
      none: "No function changed.",
      isChosen: (row) => plainName(row.name) === search,
    });
    this.profile.draw();
  }
}

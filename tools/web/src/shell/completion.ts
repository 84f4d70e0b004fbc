// Fields that complete labels and their values from the data in the range.
import { get, type Parameters } from "../base/api";
import { percent } from "../base/format";
import { placeAt } from "../base/selector";
import { type Choice, Combo } from "../widgets/combo";

const MOST_VALUES = "50";
const MOST_LABELS = "1000";

/** The range and name to look in. */
type Scope = () => Parameters;

async function labelsIn(scope: Parameters, signal: AbortSignal): Promise<string[]> {
  return (await get("labels", { ...scope, limit: MOST_LABELS }, signal)).labels;
}

/** `finished` is called when a completion has made a whole term. */
export function completeSelector(
  field: HTMLInputElement,
  scope: Scope,
  finished: () => void,
): Combo {
  const combo = new Combo(field, async (signal) => {
    const place = placeAt(field.value, field.selectionStart ?? field.value.length);
    const choice = (text: string, hint = ""): Choice => ({
      text,
      hint,
      take: () => {
        const done = place.complete(text);
        field.value = done.text;
        field.setSelectionRange(done.caret, done.caret);
        if (place.key) finished();
        else combo.open();
      },
    });
    const within = { ...scope(), select: place.others };
    if (!place.key) {
      const labels = await labelsIn(within, signal);
      return labels.filter((label) => label.includes(place.typed)).map((label) => choice(label));
    }
    const parameters = { ...within, label: place.key, prefix: place.typed, limit: MOST_VALUES };
    const { values, total } = await get("label-values", parameters, signal);
    return values.map((each) => choice(each.value, percent(each.total, total)));
  });
  return combo;
}

/** For a list of labels with commas between. `usual` describes the empty list. */
export function completeLabels(
  field: HTMLInputElement,
  scope: Scope,
  usual: () => { text: string; extra: string[] },
  finished: () => void,
): Combo {
  return new Combo(field, async (signal) => {
    const { text, extra } = usual();
    const labels = [...new Set([...extra, ...(await labelsIn(scope(), signal))])];
    const before = field.value.split(",").map((label) => label.trim());
    const typed = before.pop() ?? "";
    const choice = (label: string, value: string, hint = ""): Choice => ({
      text: label,
      hint,
      take: () => {
        field.value = value;
        finished();
      },
    });
    // A whole name is one that was chosen earlier, and not the start of another.
    const offerAll = !typed || labels.includes(typed);
    return [
      ...(offerAll && !before.length ? [choice(text, "", "default")] : []),
      ...labels
        .filter((label) => !before.includes(label) && (offerAll || label.includes(typed)))
        .map((label) => choice(label, [...before, label].join(","))),
    ];
  });
}

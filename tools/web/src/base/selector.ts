// Edits the text of selectors. Only the collector judges whether one is valid.

const TERM = /(?:"(?:\\.|[^"\\])*"?|'(?:\\.|[^'\\])*'?|`[^`]*`?|[^,{}])+/gs;
const PARTS = /^(\s*)([^\s=!~]*)\s*(=~|!~|!=|=)?\s*(.*?)\s*$/s;

function terms(selector: string): string[] {
  return (selector.match(TERM) ?? []).map((term) => term.trim()).filter(Boolean);
}

function keyOf(term: string): string {
  return PARTS.exec(term)?.[2] ?? "";
}

function join(all: string[]): string {
  return all.length ? `{${all.join(", ")}}` : "";
}

export function quote(value: string): string {
  return JSON.stringify(value);
}

export function hasTerm(selector: string, key: string): boolean {
  return terms(selector).some((term) => keyOf(term) === key);
}

/** The selector with its terms about these labels replaced, or for null taken out. */
export function withTerms(selector: string, labels: Record<string, string | null>): string {
  const before = terms(selector);
  const kept = before.filter((term) => !Object.hasOwn(labels, keyOf(term)));
  const added = Object.entries(labels).flatMap(([key, value]) =>
    value === null ? [] : [`${key}=${quote(value)}`],
  );
  return !added.length && kept.length === before.length
    ? selector.trim()
    : join([...kept, ...added]);
}

/** The term that the caret is in. */
export interface Place {
  /** The label whose value is being typed, or "" if it is a label's name. */
  key: string;
  typed: string;
  /** A selector of the other terms that are whole. */
  others: string;
  /** The text with this name or value in place, and where the caret then goes. */
  complete: (choice: string) => { text: string; caret: number };
}

export function placeAt(text: string, caret: number): Place {
  const found = [...text.matchAll(TERM)];
  const own = found.find((term) => term.index <= caret && caret <= term.index + term[0].length);
  const [, , name = "", operator = "", value = ""] = PARTS.exec(own?.[0] ?? "") ?? [];
  const whole = (keep: (at: number) => boolean) =>
    found
      .filter((term) => term !== own && keep(term.index))
      .map((term) => term[0].trim())
      .filter((term) => PARTS.exec(term)?.[4]);
  const [earlier, later] = [whole((at) => at < caret), whole((at) => at > caret)];
  return {
    key: operator && name,
    typed: operator ? value.replace(/^["'`]|["'`]$/g, "") : name,
    others: join([...earlier, ...later]),
    complete(choice) {
      const literal = operator.endsWith("~")
        ? choice.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")
        : choice;
      const term = operator ? name + operator + quote(literal) : `${choice}=""`;
      const head = join([...earlier, term]);
      return { text: join([...earlier, term, ...later]), caret: head.length - (operator ? 1 : 2) };
    },
  };
}

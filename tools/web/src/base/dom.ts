// Makes elements. Strings become text nodes, never markup.

export type Child = Node | string | false | null | undefined;
type Tags = HTMLElementTagNameMap;

function present(children: Child[]): (Node | string)[] {
  return children.filter((child): child is Node | string => Boolean(child));
}

/** `properties` may be just the class. */
export function el<Tag extends keyof Tags>(
  tag: Tag,
  properties: string | Partial<Tags[Tag]> = "",
  ...children: Child[]
): Tags[Tag] {
  const made = document.createElement(tag);
  if (typeof properties !== "string") Object.assign(made, properties);
  else if (properties) made.className = properties;
  made.append(...present(children));
  return made;
}

export function fill(parent: Element, ...children: Child[]): void {
  parent.replaceChildren(...present(children));
}

export function svg(tag: string, attributes: Record<string, string>, ...children: Node[]): Element {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

/** An element of index.html. */
export function part(id: string): HTMLElement {
  const found = document.getElementById(id);
  if (!found) throw new Error(`the page lacks #${id}`);
  return found;
}

/** Writing the same text again would clear a selection, and be read aloud again. */
export function setText(target: Element, text: string): void {
  if (target.textContent !== text) target.textContent = text;
}

export function button(
  properties: string | Partial<HTMLButtonElement>,
  press: () => void,
  ...children: Child[]
): HTMLButtonElement {
  const made = el("button", properties, ...children);
  made.type = "button";
  made.addEventListener("click", press);
  return made;
}

/** A field for names and other text that is not prose. */
export function input(label: string, properties: Partial<HTMLInputElement> = {}): HTMLInputElement {
  const plain = { autocomplete: "off", autocapitalize: "off", spellcheck: false } as const;
  return el("input", { ariaLabel: label, ...plain, ...properties });
}

/** Keeps what is being typed, unless `value` differs from the last time. */
export function follow(field: HTMLInputElement, value: string): void {
  if (field.defaultValue === value) return;
  field.defaultValue = value;
  if (field.value !== value) field.value = value;
}

export function select(label: string, options: [value: string, text: string][]): HTMLSelectElement {
  return el(
    "select",
    { ariaLabel: label },
    ...options.map(([value, text]) => new Option(text, value)),
  );
}

/** A URL may hold a value that the list lacks. It is then added. */
export function choose(list: HTMLSelectElement, value: string): void {
  if (![...list.options].some((option) => option.value === value))
    list.add(new Option(value, value));
  list.value = value;
}

export function swatch(colour: string): HTMLElement {
  const made = el("i", "swatch");
  made.style.background = colour;
  return made;
}

/** An entry of a legend. */
export function colourKey(colour: string, text: string): HTMLElement {
  return el("span", "key", swatch(colour), text);
}

/** A bar that is filled to a share, from 0 to 1. */
export function meter(share: number, colour = ""): HTMLElement {
  const filled = el("i");
  filled.style.width = `${100 * Math.min(Math.max(share || 0, 0), 1)}%`;
  filled.style.background = colour;
  return el("span", "meter", filled);
}

/** Sizes and clears a canvas, and gives a pen that measures in CSS pixels. */
export function penFor(
  canvas: HTMLCanvasElement,
  width: number,
  height: number,
): CanvasRenderingContext2D {
  const [across, down] = [
    Math.round(width * devicePixelRatio),
    Math.round(height * devicePixelRatio),
  ];
  if (canvas.width !== across || canvas.height !== down)
    Object.assign(canvas, { width: across, height: down });
  canvas.style.width = `${width}px`;
  canvas.style.height = `${height}px`;
  const pen = canvas.getContext("2d");
  if (!pen) throw new Error("This browser cannot draw on a canvas.");
  pen.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
  pen.clearRect(0, 0, width, height);
  pen.globalAlpha = 1;
  pen.textBaseline = "middle";
  return pen;
}

export function find<T extends HTMLElement>(id: string, type: new () => T): T {
  const found = document.getElementById(id);
  if (!(found instanceof type)) throw new Error(`the page lacks #${id}`);
  return found;
}

export function part(id: string): HTMLElement {
  return find(id, HTMLElement);
}

/** Strings become text nodes, never markup. */
export function element(
  tag: string,
  className: string,
  ...children: (Node | string)[]
): HTMLElement {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

/** An entry of a legend. */
export function colourKey(colour: string, text: string): HTMLElement {
  const swatch = element("i", "");
  swatch.style.background = colour;
  return element("span", "key", swatch, text);
}

// Some browser settings make any use of storage throw. A value then lasts until the page is left.

type Area = "localStorage" | "sessionStorage";

const fallback = new Map<string, string>();

export function recall(area: Area, key: string): string | null {
  try {
    return fallback.get(key) ?? window[area].getItem(key);
  } catch {
    return null;
  }
}

export function remember(area: Area, key: string, value: string): void {
  try {
    window[area].setItem(key, value);
  } catch {
    fallback.set(key, value);
  }
}

// Some browser settings make any use of storage throw. A value then lasts until the page is left.

const fallback = new Map<string, string>();

export function recall(key: string): string | null {
  try {
    return fallback.get(key) ?? localStorage.getItem(key);
  } catch {
    return null;
  }
}

export function remember(key: string, value: string): void {
  try {
    localStorage.setItem(key, value);
  } catch {
    fallback.set(key, value);
  }
}

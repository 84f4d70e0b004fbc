// Requests to the collector. Its sign-in is a cookie, which the browser adds.
import type { Replies } from "./replies";

// Replies are kept briefly, so that views share them and Back is instant.
const KEPT_REPLIES = 12;
const KEPT_FOR = 10_000;

export type Parameters = Record<string, string | undefined>;

/** The status is 0 when no answer came. */
export class ApiError extends Error {
  constructor(
    readonly status: number,
    message: string,
  ) {
    super(message);
  }
}

const kept = new Map<string, { time: number; reply: unknown }>();

export function explain(failure: unknown): string {
  return failure instanceof Error ? failure.message : String(failure);
}

export function statusOf(failure: unknown): number | null {
  return failure instanceof ApiError ? failure.status : null;
}

/** Relative, so that the page also works below a proxy's path. */
function urlOf(path: string, parameters: Parameters): string {
  const query = new URLSearchParams();
  for (const [name, value] of Object.entries(parameters)) if (value) query.set(name, value);
  return `api/v1/${path}?${query.toString()}`;
}

async function request(url: string, options: RequestInit): Promise<Response> {
  let response;
  try {
    response = await fetch(url, options);
  } catch {
    options.signal?.throwIfAborted();
    throw new ApiError(0, "The collector does not answer.");
  }
  if (response.ok) return response;
  const plain = response.headers.get("Content-Type")?.startsWith("text/plain");
  throw new ApiError(
    response.status,
    plain ? (await response.text()).trim() : `HTTP status ${response.status}`,
  );
}

export function forgetReplies(): void {
  kept.clear();
}

/** The reply may be shared, so it must not be changed. It never comes once `signal` is aborted. */
export async function get<Path extends keyof Replies>(
  path: Path,
  parameters: Parameters = {},
  signal?: AbortSignal,
): Promise<Replies[Path]> {
  const url = urlOf(path, parameters);
  let entry = kept.get(url);
  if (!entry || performance.now() - entry.time > KEPT_FOR) {
    const response = await request(url, { signal });
    const reply: unknown = await response.json().catch(() => {
      throw new ApiError(0, "The collector's answer was cut short.");
    });
    entry = { time: performance.now(), reply };
  }
  kept.delete(url);
  kept.set(url, entry);
  for (const oldest of kept.keys()) if (kept.size > KEPT_REPLIES) kept.delete(oldest);
  signal?.throwIfAborted();
  return entry.reply as Replies[Path];
}

export async function send(
  method: "POST" | "DELETE",
  path: string,
  parameters: Parameters = {},
  body?: string,
): Promise<Response> {
  const response = await request(urlOf(path, parameters), { method, body });
  forgetReplies();
  return response;
}

/** Saves a reply as a file. With a plain link, an error would be saved in its place. */
export async function download(path: string, parameters: Parameters, name: string): Promise<void> {
  const response = await request(urlOf(path, parameters), {});
  const link = document.createElement("a");
  link.download =
    /filename="(.+)"/.exec(response.headers.get("Content-Disposition") ?? "")?.[1] ?? name;
  link.href = URL.createObjectURL(await response.blob());
  link.click();
  setTimeout(() => {
    URL.revokeObjectURL(link.href);
  }, 60_000);
}

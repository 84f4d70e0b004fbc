// What this browser may do. A token is traded for cookies, and the page never keeps it.
import { get, send } from "./api";
import type { Session } from "./replies";

export const session: Session = { read: true, trigger: true, signed_in: false, sign_in: false };

export async function checkSession(signal: AbortSignal): Promise<void> {
  Object.assign(session, await get("session", {}, signal));
}

export async function signIn(token: string): Promise<void> {
  Object.assign(session, await (await send("POST", "session", {}, token.trim())).json());
}

export async function signOut(): Promise<void> {
  Object.assign(session, await (await send("DELETE", "session")).json());
}

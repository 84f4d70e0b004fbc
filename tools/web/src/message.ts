// What stands in for the flame graph when there is none, and the warning line above the page.
import { part } from "./dom";

export interface Message {
  title: string;
  text: string;
  /** To copy into a terminal. */
  command?: string;
  waiting?: boolean;
  error?: boolean;
  signIn?: boolean;
  action?: { label: string; run: () => void };
}

/** Writing the same text again would clear a selection, and be read aloud again. */
function setText(id: string, text: string): void {
  if (part(id).textContent !== text) part(id).textContent = text;
}

export function showMessage(message: Message | null): void {
  part("message").hidden = !message;
  if (!message) return;
  part("message").classList.toggle("error", message.error ?? false);
  part("message").classList.toggle("waiting", message.waiting ?? false);
  setText("message-title", message.title);
  setText("message-text", message.text);
  setText("message-command", message.command ?? "");
  part("message-command").hidden = !message.command;
  part("sign-in").hidden = !message.signIn;
  if (message.signIn) part("token").focus();
  const button = part("message-action");
  button.hidden = !message.action;
  button.textContent = message.action?.label ?? "";
  button.onclick = message.action?.run ?? null;
}

export function showWarning(text: string): void {
  part("warning").hidden = !text;
  setText("warning", text);
}

export function showBusy(busy: boolean): void {
  part("progress").hidden = !busy;
  document.querySelector("main")?.setAttribute("aria-busy", String(busy));
}

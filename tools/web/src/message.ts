// What stands in for the flame graph when there is none, and the warning line above the page.
import { part } from "./dom";

export interface Message {
  title: string;
  text: string;
  error?: boolean;
  signIn?: boolean;
  action?: { label: string; run: () => void };
}

export function showMessage(message: Message | null): void {
  part("message").hidden = !message;
  if (!message) return;
  part("message").classList.toggle("error", message.error ?? false);
  part("message-title").textContent = message.title;
  part("message-text").textContent = message.text;
  part("sign-in").hidden = !message.signIn;
  if (message.signIn) part("token").focus();
  const button = part("message-action");
  button.hidden = !message.action;
  button.textContent = message.action?.label ?? "";
  button.onclick = message.action?.run ?? null;
}

export function showWarning(text: string): void {
  part("warning").hidden = !text;
  part("warning").textContent = text;
}

export function showBusy(busy: boolean): void {
  part("progress").hidden = !busy;
  document.querySelector("main")?.setAttribute("aria-busy", String(busy));
}

// What stands in for a view when there is none, and the lines of warning above it.
import { explain, statusOf } from "../base/api";
import { button, el, fill, input, part, setText } from "../base/dom";
import { signIn } from "../base/session";

export interface Message {
  title: string;
  text: string;
  /** To copy into a terminal. */
  command?: string;
  waiting?: boolean;
  error?: boolean;
  action?: { label: string; run: () => void };
  /** Asks for a token, and calls this once one is accepted. */
  signedIn?: () => void;
}

let shown = "";

function signInForm(signedIn: () => void): HTMLElement {
  const token = input("Token", {
    id: "token",
    type: "password",
    placeholder: "Token",
    autocomplete: "current-password",
    required: true,
  });
  const problem = el("p", { className: "problem", role: "alert" });
  const form = el("form", { id: "sign-in" }, token, el("button", "primary", "Sign in"), problem);
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    signIn(token.value).then(signedIn, (failure: unknown) => {
      problem.textContent =
        statusOf(failure) === 401 ? "That token was refused." : explain(failure);
      token.select();
    });
  });
  return form;
}

export function showMessage(message: Message | null): void {
  const box = part("message");
  box.hidden = !message;
  part("view").hidden = Boolean(message);
  // Writing it again would clear a selection, and be read aloud again.
  const same = shown === (shown = JSON.stringify(message));
  if (!message || same) return;
  box.classList.toggle("error", message.error ?? false);
  box.classList.toggle("waiting", message.waiting ?? false);
  fill(
    box,
    el("img", { src: "icon.svg", alt: "", width: 44, height: 44 }),
    el("h2", { id: "message-title" }, message.title),
    el("p", { id: "message-text" }, message.text),
    message.command && el("code", { id: "message-command" }, message.command),
    message.action && button("", message.action.run, message.action.label),
    message.signedIn && signInForm(message.signedIn),
  );
  box.querySelector("input")?.focus();
}

export function showLine(id: "warning" | "reason", text: string): void {
  part(id).hidden = !text;
  setText(part(id), text);
}

export function showBusy(busy: boolean): void {
  part("progress").hidden = !busy;
  part("main").ariaBusy = String(busy);
}

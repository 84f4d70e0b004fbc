// Dialogs, and the form that those which act on the fleet share.
import { explain, statusOf } from "../base/api";
import { button, type Child, el, input } from "../base/dom";
import { session, signIn } from "../base/session";
import { iconButton } from "./icons";

export function openDialog(title: string, ...content: Child[]): HTMLDialogElement {
  const close = iconButton("close", "Close", () => {
    dialog.close();
  });
  const dialog = el("dialog", { ariaLabel: title }, el("h2", "", title), ...content, close);
  dialog.addEventListener("close", () => {
    dialog.remove();
  });
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

export function field(label: string, control: HTMLElement): HTMLElement {
  return el("label", "", label, control);
}

export interface Action {
  title: string;
  text: string;
  fields?: Child[];
  /** On the button, before and while it runs. */
  verb: string;
  busy: string;
  /** If it fails, the dialog says why and stays. */
  run: (isOpen: () => boolean) => Promise<void>;
}

/** Asks before an action that needs the right to trigger, and for a token if that is lacking. */
export function askTo(action: Action): void {
  const token = input("Token", { type: "password", autocomplete: "current-password" });
  const tokenField = field("This needs a token that may trigger", token);
  const askForToken = (needed: boolean) => {
    tokenField.hidden = !needed;
    token.required = needed;
  };
  askForToken(!session.trigger && session.sign_in);
  const problem = el("p", { className: "problem", role: "alert" });
  const submit = el("button", "primary", action.verb);
  const cancel = () => {
    dialog.close();
  };
  const form = el(
    "form",
    "fields",
    el("p", "muted", action.text),
    ...(action.fields ?? []),
    tokenField,
    problem,
    el("div", "buttons", button("", cancel, "Cancel"), submit),
  );
  const dialog = openDialog(action.title, form);

  const run = async () => {
    Object.assign(submit, { disabled: true, textContent: action.busy });
    problem.textContent = "";
    try {
      if (token.required) await signIn(token.value);
      askForToken(false);
      await action.run(() => dialog.open);
      dialog.close();
    } catch (failure) {
      problem.textContent = explain(failure);
      if ([401, 403].includes(statusOf(failure) ?? 0)) askForToken(session.sign_in);
    }
    Object.assign(submit, { disabled: false, textContent: action.verb });
  };
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    void run();
  });
}

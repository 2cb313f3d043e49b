// Asks for a token.

import { element } from "./common.js";

export function showSignIn(main, signIn) {
  const token = element("input", {
    type: "password",
    ariaLabel: "Token",
    required: true,
    autocomplete: "off",
    // A browser refuses to send a header with other characters.
    pattern: "[ -~]+",
  });
  const onsubmit = (event) => {
    event.preventDefault();
    signIn(token.value.trim());
  };
  const advice = element("p", { className: "faint" }, "Paste a token of this service. It is kept in this tab only.");
  const submit = element("button", { className: "primary" }, "Sign in");
  const form = element("form", { className: "sign-in", onsubmit }, element("h1", {}, "Sign in"), advice, token, submit);
  document.title = "Towline";
  main.replaceChildren(form);
  token.focus();
}

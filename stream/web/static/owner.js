// The owner's sign-in. Its token stays in this origin's storage: a cookie would go to every
// program on this host, whatever its port.

import { endpoint } from "./connection.js";
import { setText } from "./genres.js";
import { part } from "./parts.js";
import { remember } from "./route.js";

const STORED = "genrestream-owner";

export const isOwner = () => "owner" in document.body.dataset;
export const ownerHeaders = () => ({ Authorization: `Bearer ${localStorage.getItem(STORED) ?? ""}` });

// Takes any key out of the address at once, and puts the read token there, so that the address
// can be shared.
export async function signIn() {
  const [, key] = location.hash.match(/^#owner=([\w-]+)$/) ?? [];
  if (key) history.replaceState(null, "", location.pathname + location.search);
  let outdated = false;
  for (const secret of [key, localStorage.getItem(STORED)].filter(Boolean)) {
    const headers = { Authorization: `Bearer ${secret}` };
    const reply = await fetch(endpoint("api/sign-in"), { method: "POST", headers }).catch(() => null);
    if (reply?.ok) {
      const { token, read_token } = await reply.json();
      remember({ token: read_token });
      return keep(token);
    }
    if (reply?.status !== 401) return; // the daemon is away, which says nothing of the token
    outdated = true;
  }
  keep(null, outdated ? "Sign-in out of date" : "");
}

function keep(token, notice = "") {
  if (token) localStorage.setItem(STORED, token);
  else localStorage.removeItem(STORED);
  document.body.toggleAttribute("data-owner", Boolean(token));
  part("sign-out").hidden = !token;
  part("notice").hidden = !notice;
  setText(part("notice"), notice);
}

part("sign-out").onclick = () => keep(null);

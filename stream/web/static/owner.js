// The owner's sign-in. The owner's token is kept in localStorage and not in a cookie, because the browser would send a
// cookie to every program on this host, whatever its port.

import { endpoint } from "./connection.js";
import { byId } from "./dom.js";
import { setText } from "./genres.js";
import { replaceQuery } from "./route.js";

const STORAGE_KEY = "genrestream-owner";

export const isOwner = () => "owner" in document.body.dataset;
export const ownerHeaders = () => ({ Authorization: `Bearer ${localStorage.getItem(STORAGE_KEY) ?? ""}` });

// Sign in with the key in the URL's fragment, or else with the stored token. The key is removed from the URL at once,
// and the read token is added, so that the URL is safe to share.
export async function signIn() {
  const [, key] = location.hash.match(/^#owner=([\w-]+)$/) ?? [];
  if (key) history.replaceState(null, "", location.pathname + location.search);
  let outdated = false;
  for (const secret of [key, localStorage.getItem(STORAGE_KEY)].filter(Boolean)) {
    const headers = { Authorization: `Bearer ${secret}` };
    const reply = await fetch(endpoint("api/sign-in"), { method: "POST", headers }).catch(() => null);
    if (reply?.ok) {
      const { token, read_token } = await reply.json();
      replaceQuery({ token: read_token });
      return storeToken(token);
    }
    if (reply?.status !== 401) return; // the daemon did not check the token, so keep the token
    outdated = true;
  }
  storeToken(null, outdated ? "Your sign-in has expired" : "");
}

function storeToken(token, notice = "") {
  if (token) localStorage.setItem(STORAGE_KEY, token);
  else localStorage.removeItem(STORAGE_KEY);
  document.body.toggleAttribute("data-owner", Boolean(token));
  byId("sign-out").hidden = !token;
  byId("notice").hidden = !notice;
  setText(byId("notice"), notice);
}

byId("sign-out").onclick = () => storeToken(null);

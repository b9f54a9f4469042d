// Asking the daemon, and knowing whether it answers.

import { endpoint, readToken } from "./connection.js";
import { isOwner, ownerHeaders, signIn } from "./owner.js";
import { h, save, toast } from "./parts.js";
import { withValues } from "./route.js";

const OVERVIEW_MS = 3000;
const PATIENCE_MS = 4000;
const RETRY_MS = 3000;

export const apiUrl = (path, values = {}) => withValues(endpoint(path), values);

// Throws an Error that says why, with any `status`.
export async function request(url, options) {
  const reply = await fetch(url, options).catch((error) => {
    throw error instanceof TypeError ? new Error("genrestream cannot be reached") : error;
  });
  if (reply.ok) return reply;
  const { detail } = await reply.json().catch(() => ({ detail: reply.statusText }));
  const words = (detail || `HTTP ${reply.status}`).replaceAll("`", "");
  throw Object.assign(new Error(words[0].toUpperCase() + words.slice(1)), { status: reply.status });
}

export const get = async (path, values, signal) => (await request(apiUrl(path, values), { signal })).json();

// A link to a file. A plain click fetches it here, because a browser does not say why a download
// was refused.
export function downloadLink(words, attributes) {
  async function onclick(event) {
    event.preventDefault();
    try {
      save(await (await request(link.href)).blob(), link.download);
    } catch (error) {
      toast(error.message);
    }
  }
  const link = h("a", { class: "button", onclick, ...attributes }, words);
  return link;
}

export async function send(method, path, body, values) {
  try {
    const reply = await request(apiUrl(path, values), { method, headers: ownerHeaders(), body: JSON.stringify(body) });
    return reply.status === 204 ? null : await reply.json();
  } catch (error) {
    if (error.status === 401) signIn();
    throw error;
  } finally {
    daemon.ask();
  }
}

export const daemon = {
  overview: null, // without the token, only its live part
  mayRead: null, // whether this page may read what is stored; null until that is known
  trouble: null, // "away", "hung" or "outdated"
  problem: null, // the latest, in words
  aheadS: 0, // its clock, against this browser's
  get recorded() {
    return Object.keys(this.overview?.today ?? {});
  },
  get now() {
    return Date.now() / 1000 + this.aheadS;
  },
};

async function fetchOverview() {
  const ask = (path) => get(path, {}, AbortSignal.timeout(PATIENCE_MS));
  try {
    if (readToken()) return { overview: await ask("api/overview"), mayRead: true };
  } catch (error) {
    if (error.status !== 401) throw error;
  }
  daemon.mayRead = false; // beyond loopback, the next request is refused too
  if (isOwner()) await signIn(); // which brings the token for the next time
  return { overview: await ask("monitor"), mayRead: false };
}

export function watchDaemon(onChange) {
  let timer;
  daemon.ask = async () => {
    try {
      Object.assign(daemon, await fetchOverview());
      Object.assign(daemon, { trouble: null, aheadS: daemon.overview.now - Date.now() / 1000 });
    } catch (error) {
      daemon.problem = error.message;
      const refused = [401, 403].includes(error.status);
      daemon.trouble = refused ? "outdated" : error.name === "TimeoutError" ? "hung" : error.status ? null : "away";
    }
    clearTimeout(timer);
    timer = setTimeout(daemon.ask, OVERVIEW_MS);
    onChange();
  };
  daemon.ask();
}

// Keeps a view loaded: again after a failure, every so often if `again` gives milliseconds, and
// whenever the returned function is called. `complaint` shows why it is not. `fetch` is given a
// signal that aborts once its answer is no longer wanted, so that the daemon can stop working on it.
export function keepLoaded({ fetch, draw, complaint, signal, again = () => 0 }) {
  let timer, latest;
  function stop() {
    clearTimeout(timer);
    latest?.abort();
  }
  signal.addEventListener("abort", stop);
  async function load() {
    stop();
    if (signal.aborted) return;
    const own = (latest = new AbortController()).signal;
    const [answer, error] = await fetch(own).then((answer) => [answer], (error) => [null, error]);
    if (own.aborted) return;
    complaint.replaceChildren(...(error ? [h("p", { class: "empty", role: "alert" }, error.message)] : []));
    if (answer) draw(answer);
    const pause = error ? RETRY_MS : again(answer);
    if (pause && error?.status !== 400) timer = setTimeout(load, pause);
  }
  load();
  return load;
}

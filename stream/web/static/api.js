// Requests to the daemon's API, and a regular check that the daemon still answers.

import { endpoint, readToken } from "./connection.js";
import { h, saveFile, toast } from "./dom.js";
import { isOwner, ownerHeaders, signIn } from "./owner.js";
import { withParams } from "./route.js";

const OVERVIEW_REFRESH_MS = 3000;
const TIMEOUT_MS = 4000;
const RETRY_MS = 3000;

export const apiUrl = (path, values = {}) => withParams(endpoint(path), values);

// Fetch `url` and return the response. On failure, throw an Error with a message for the user. If the daemon answered,
// the Error also has the HTTP `status`.
export async function request(url, options) {
  const reply = await fetch(url, options).catch((error) => {
    throw error instanceof TypeError ? new Error("Cannot connect to genrestream") : error;
  });
  if (reply.ok) return reply;
  const { detail } = await reply.json().catch(() => ({ detail: reply.statusText }));
  const message = (detail || `HTTP ${reply.status}`).replaceAll("`", "");
  throw Object.assign(new Error(message[0].toUpperCase() + message.slice(1)), { status: reply.status });
}

export const get = async (path, values, signal) => (await request(apiUrl(path, values), { signal })).json();

// Return a download link. A click fetches the file by script, because a browser does not tell the user why a normal
// download was refused.
export function downloadLink(words, attributes) {
  async function onclick(event) {
    event.preventDefault();
    try {
      saveFile(await (await request(link.href)).blob(), link.download);
    } catch (error) {
      toast(error.message);
    }
  }
  const link = h("a", { class: "button", onclick, ...attributes }, words);
  return link;
}

// Send a request as the owner and return the JSON reply. `body` is sent as JSON, and `values` as query parameters.
export async function send(method, path, body, values) {
  try {
    const reply = await request(apiUrl(path, values), { method, headers: ownerHeaders(), body: JSON.stringify(body) });
    return reply.status === 204 ? null : await reply.json();
  } catch (error) {
    if (error.status === 401) signIn();
    throw error;
  } finally {
    daemon.refresh();
  }
}

// The latest known state of the daemon. `watchDaemon` updates this object, and adds the method `refresh`.
export const daemon = {
  overview: null, // without the read token, the overview has only live data
  mayRead: null, // whether this page may read the history; null until that is known
  trouble: null, // null, "unreachable", "hung" (requests time out) or "outdated" (the token is refused)
  problem: null, // the message of the latest failed request
  clockOffsetS: 0, // how far the daemon's clock is ahead of the browser's
  get recordedSources() {
    return Object.keys(this.overview?.today ?? {});
  },
  get now() {
    return Date.now() / 1000 + this.clockOffsetS;
  },
};

async function fetchOverview() {
  const ask = (path) => get(path, {}, AbortSignal.timeout(TIMEOUT_MS));
  try {
    if (readToken()) return { overview: await ask("api/overview"), mayRead: true };
  } catch (error) {
    if (error.status !== 401) throw error;
  }
  daemon.mayRead = false; // set now, because a daemon that is open to the network refuses the next request too
  if (isOwner()) await signIn(); // signing in gets the read token for the next refresh
  return { overview: await ask("monitor"), mayRead: false };
}

// Refresh `daemon` every few seconds, and call `onChange` after each attempt.
export function watchDaemon(onChange) {
  let timer;
  daemon.refresh = async () => {
    try {
      Object.assign(daemon, await fetchOverview());
      Object.assign(daemon, { trouble: null, clockOffsetS: daemon.overview.now - Date.now() / 1000 });
    } catch (error) {
      daemon.problem = error.message;
      const refused = [401, 403].includes(error.status);
      daemon.trouble = refused ? "outdated" : error.name === "TimeoutError" ? "hung" : error.status ? null : "unreachable";
    }
    clearTimeout(timer);
    timer = setTimeout(daemon.refresh, OVERVIEW_REFRESH_MS);
    onChange();
  };
  daemon.refresh();
}

// Load a view's data with `fetch` and pass the data to `draw`, until `signal` aborts. Return a function that reloads
// now. A failure is shown in the element `errorBox`, and the load is retried. To reload periodically, return a delay
// from `refreshMs`. `fetch` gets a signal that aborts when its answer is no longer wanted, so that the daemon can stop
// the work.
export function keepLoaded({ fetch, draw, errorBox, signal, refreshMs = () => 0 }) {
  let timer, controller;
  function stop() {
    clearTimeout(timer);
    controller?.abort();
  }
  signal.addEventListener("abort", stop);
  async function load() {
    stop();
    if (signal.aborted) return;
    const requestSignal = (controller = new AbortController()).signal;
    const [answer, error] = await fetch(requestSignal).then((answer) => [answer], (error) => [null, error]);
    if (requestSignal.aborted) return;
    errorBox.replaceChildren(...(error ? [h("p", { class: "empty", role: "alert" }, error.message)] : []));
    if (answer) draw(answer);
    const delayMs = error ? RETRY_MS : refreshMs(answer);
    if (delayMs && error?.status !== 400) timer = setTimeout(load, delayMs);
  }
  load();
  return load;
}

// The WebSocket connection to the daemon's events, which reconnects for as long as the page is open.

const RETRY_MS = 1000;
const STALE_MS = 4000; // a prediction is out of date after this time; new ones normally arrive twice a second

// Return the page's URL. An overlay that was saved as a file has the daemon's URL in its `data-address` attribute.
export const address = () => new URL(document.body.dataset.address ?? location.href);
export const readToken = () => address().searchParams.get("token");

// Return the URL of `path` on the daemon, with the read token and the optional source name as parameters.
export function endpoint(path, source) {
  const url = new URL(path, address());
  const token = readToken();
  if (source) url.searchParams.set("source", source);
  if (token) url.searchParams.set("token", token);
  return url;
}

// A connection to the event stream, with the latest status and prediction of each source.
export class Feed {
  sources = new Map(); // by name: { status, prediction, heardAt }
  connected = false;
  finished = false; // whether every source had played to its end when the connection closed

  // `onEvent` is called with every event. `onTick` is called twice a second, so that the page can notice old data.
  constructor({ source, onEvent, onTick }) {
    this.source = source;
    this.onEvent = onEvent;
    this.open();
    setInterval(() => {
      this.dropIfSilent();
      onTick();
    }, 500);
  }

  // Return the source's latest prediction, or null if the prediction is too old or the connection is lost.
  current(name) {
    const source = this.sources.get(name);
    const fresh = this.connected && source && performance.now() - source.receivedAt < STALE_MS;
    return fresh ? source.prediction : null;
  }

  open() {
    this.messageAt = performance.now();
    const url = endpoint("events", this.source);
    url.protocol = url.protocol.replace("http", "ws");
    this.socket = new WebSocket(url);
    this.socket.onmessage = ({ data }) => this.receive(JSON.parse(data));
    this.socket.onclose = () => this.retry();
  }

  retry() {
    this.socket.onclose = this.socket.onmessage = null;
    this.socket.close();
    this.socket = null;
    if (this.connected) {
      const hasEnded = ({ status }) => status?.status === "ended" && status.reason !== "stopped";
      this.finished = this.sources.size > 0 && [...this.sources.values()].every(hasEnded);
    }
    this.connected = false;
    this.onEvent({ type: "disconnected" });
    setTimeout(() => this.open(), RETRY_MS);
  }

  // Reconnect after a long time without messages. A socket stays open when the network fails, so only a new connection
  // can reveal the failure.
  dropIfSilent() {
    const hasPredictions = [...this.sources.values()].some((source) => source.prediction);
    const timeoutMs = hasPredictions || !this.connected ? 4 * STALE_MS : 15 * STALE_MS;
    if (this.socket && performance.now() - this.messageAt > timeoutMs) this.retry();
  }

  receive(event) {
    this.messageAt = performance.now();
    const source = this.sources.get(event.source);
    if (event.type === "hello") {
      const known = this.connected ? this.sources : new Map();
      this.sources = new Map(event.sources.map((name) => [name, known.get(name) ?? {}]));
      this.connected = true;
      this.finished = false;
    } else if (!source) {
      return;
    } else if (event.type === "prediction") {
      Object.assign(source, { prediction: event, receivedAt: this.messageAt });
    } else if (event.type === "status") {
      source.status = event;
      if (!["live", "dead_air"].includes(event.status)) source.prediction = null;
    }
    this.onEvent(event);
  }
}

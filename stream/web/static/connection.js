// The event stream, kept open for as long as the page is.

const RETRY_MS = 1000;
const STALE_MS = 4000; // predictions come twice a second

// A standalone overlay carries the address that it stands for.
export const address = () => new URL(document.body.dataset.address ?? location.href);
export const readToken = () => address().searchParams.get("token");

export function endpoint(path, source) {
  const url = new URL(path, address());
  const token = readToken();
  if (source) url.searchParams.set("source", source);
  if (token) url.searchParams.set("token", token);
  return url;
}

export class Feed {
  sources = new Map(); // by name: { status, prediction, heardAt }
  connected = false;
  finished = false; // every source had played to its end when the daemon left

  // `onEvent` hears every event; `onTick` is called twice a second, to notice staleness.
  constructor({ source, onEvent, onTick }) {
    this.source = source;
    this.onEvent = onEvent;
    this.open();
    setInterval(() => {
      this.dropIfSilent();
      onTick();
    }, 500);
  }

  // The source's latest prediction, unless it may no longer be true.
  current(name) {
    const source = this.sources.get(name);
    const fresh = this.connected && source && performance.now() - source.heardAt < STALE_MS;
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
      const over = ({ status }) => status?.status === "ended" && status.reason !== "stopped";
      this.finished = this.sources.size > 0 && [...this.sources.values()].every(over);
    }
    this.connected = false;
    this.onEvent({ type: "disconnected" });
    setTimeout(() => this.open(), RETRY_MS);
  }

  // A network that vanishes closes no socket. A new one is the only way to find out.
  dropIfSilent() {
    const flowing = [...this.sources.values()].some((source) => source.prediction);
    const patience = flowing || !this.connected ? 4 * STALE_MS : 15 * STALE_MS;
    if (this.socket && performance.now() - this.messageAt > patience) this.retry();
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
      Object.assign(source, { prediction: event, heardAt: this.messageAt });
    } else if (event.type === "status") {
      source.status = event;
      if (!["live", "dead_air"].includes(event.status)) source.prediction = null;
    }
    this.onEvent(event);
  }
}

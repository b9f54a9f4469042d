// The page that sends sound to a `push` source: from a microphone, a line input, a browser tab or the whole system.

import { byId, h, setBarFill, setChildren, showPill } from "./dom.js";
import { setText } from "./genres.js";

const RETRY_MS = 1500;
const MAX_BUFFERED_BYTES = 400_000; // about 2 s of sound; a longer backlog means that the network is stuck, so the sound is dropped
const [FLOOR_DB, SILENT_DB] = [60, -70];
const [CLIPPING_MS, SILENT_MS] = [2000, 3000];
const INPUT_STORAGE_KEY = "genrestream-input";
// By default, browsers filter captured sound as if it were speech, which ruins music.
const UNPROCESSED = { echoCancellation: false, noiseSuppression: false, autoGainControl: false, voiceIsolation: false, channelCount: { ideal: 2 } };
const CAPTURE_ERRORS = {
  NotFoundError: "The audio input was not found.",
  OverconstrainedError: "The audio input was not found.",
  NotAllowedError: "This page has no permission to capture sound. Give permission with the icon beside the address bar, and try again.",
  NotReadableError: "Another program is using this audio input.",
};

const source = new URLSearchParams(location.search).get("source") ?? "";
const showStatus = (words, tone) => showPill(byId("status"), [words, tone]);
const token = () => new URLSearchParams(location.hash.slice(1)).get("token") ?? "";
let controller = null; // aborting this controller stops the sending

// Send the MediaStream that `capture` resolves to, until `stop` is called. With `waitForDevice`, wait for an unplugged
// input to come back; never switch to a different input.
async function start(capture, { waitForDevice }) {
  stop();
  const { signal } = (controller = new AbortController());
  const context = new AudioContext({ latencyHint: "playback" });
  signal.addEventListener("abort", () => context.close());
  byId("stop").hidden = false;
  let hasCaptured = false;
  while (!signal.aborted) {
    try {
      const stream = await capture();
      hasCaptured = true;
      await send(stream, context, signal);
      if (!waitForDevice && !signal.aborted) return stop("The browser has stopped sharing the sound.", "idle");
    } catch (error) {
      if (signal.aborted) return;
      if (!(waitForDevice && hasCaptured)) return stop(CAPTURE_ERRORS[error.name] ?? error.message, "bad");
    }
    if (!signal.aborted) showStatus("The audio input was disconnected. Waiting for it to be connected again…", "bad");
    await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
  }
}

function stop(words = "Not sending", tone = "idle") {
  controller?.abort();
  sessionStorage.removeItem(INPUT_STORAGE_KEY);
  byId("stop").hidden = true;
  setBarFill(byId("level-bar"), 0);
  setText(byId("warning"), "");
  showStatus(words, tone);
}

// Send the sound of `stream` until the stream ends or `signal` aborts.
async function send(stream, context, signal) {
  const [track] = stream.getAudioTracks();
  const ended = new Promise((resolve) => {
    track?.addEventListener("ended", resolve);
    signal.addEventListener("abort", resolve);
  });
  const connection = new PushConnection(context.sampleRate);
  try {
    if (!track) throw new Error("No sound was shared. Try again, and tick the box to share audio.");
    context.resume(); // after a reload, only a page that is capturing may start without a click
    showStatus("Starting… If nothing happens, click the button again.", "idle");
    await context.audioWorklet.addModule("web/sampler.js");
    const [input, sampler] = [context.createMediaStreamSource(stream), new AudioWorkletNode(context, "sampler", { numberOfOutputs: 0 })];
    input.connect(sampler);
    sampler.port.onmessage = ({ data }) => {
      showLevel(data);
      connection.send(data);
    };
    await ended;
    sampler.port.onmessage = null;
    input.disconnect();
  } finally {
    connection.close();
    stream.getTracks().forEach((streamTrack) => streamTrack.stop());
  }
}

// A WebSocket that carries samples to the daemon. The next block of sound triggers a reconnection, because a timer in a
// hidden tab can be delayed by a minute.
class PushConnection {
  reconnectAt = 0;

  constructor(rate) {
    this.rate = rate;
  }

  send(block) {
    if (!this.socket && performance.now() >= this.reconnectAt) this.open();
    if (this.ready && this.socket.bufferedAmount < MAX_BUFFERED_BYTES) this.socket.send(block);
    else if (this.ready) this.disconnect("The network is too slow. Trying again…");
  }

  open() {
    const url = new URL(`push?${new URLSearchParams({ source, pcm: `s16le:${this.rate}:2`, token: token() })}`, location);
    url.protocol = url.protocol.replace("http", "ws");
    this.socket = new WebSocket(url);
    this.socket.onmessage = ({ data }) => {
      this.ready = true;
      showStatus(`Sending to ${JSON.parse(data).source}`, "good");
    };
    this.socket.onclose = ({ code, reason }) =>
      this.disconnect(code >= 4000 ? `genrestream refused the sound: ${reason.replaceAll("`", "")}.` : "Cannot connect to genrestream. Trying again…");
  }

  disconnect(words) {
    this.close();
    this.reconnectAt = performance.now() + RETRY_MS;
    showStatus(words, "bad");
  }

  close() {
    if (this.socket) Object.assign(this.socket, { onclose: null, onmessage: null }).close();
    this.socket = this.ready = null;
  }
}

let [clippedAt, soundAt] = [-Infinity, 0];

function showLevel(block) {
  const time = performance.now();
  const levelDb = 10 * Math.log10(block.reduce((sum, sample) => sum + sample ** 2, 1) / block.length / 32767 ** 2);
  if (block.some((sample) => Math.abs(sample) === 32767)) clippedAt = time;
  if (levelDb > SILENT_DB) soundAt = time;
  const warning = time - soundAt > SILENT_MS ? "No signal" : time - clippedAt < CLIPPING_MS ? "Clipping" : "";
  setText(byId("warning"), warning);
  byId("warning").closest(".level").toggleAttribute("data-alarm", Boolean(warning));
  setBarFill(byId("level-bar"), 1 + levelDb / FLOOR_DB);
}

function sendInput(id) {
  start(async () => {
    const stream = await navigator.mediaDevices.getUserMedia({ audio: { ...UNPROCESSED, ...(id && { deviceId: { exact: id } }) } });
    id ||= stream.getAudioTracks()[0].getSettings().deviceId;
    sessionStorage.setItem(INPUT_STORAGE_KEY, id); // so that sending continues after a reload
    listInputs(id);
    return stream;
  }, { waitForDevice: true });
}

// Fill the list of audio inputs. The browser reveals their names only after the user has allowed capture.
async function listInputs(chosen = byId("inputs").value) {
  const inputs = (await navigator.mediaDevices.enumerateDevices()).filter(({ kind, label }) => kind === "audioinput" && label);
  if (inputs.length) setChildren(byId("inputs"), inputs.map(({ deviceId, label }) => h("option", { value: deviceId, selected: deviceId === chosen }, label)));
}

const inputBeforeReload = sessionStorage.getItem(INPUT_STORAGE_KEY);
setText(byId("source"), source && `to ${source}`);
stop();
if (isSecureContext) {
  byId("input").onclick = () => sendInput(byId("inputs").value);
  byId("inputs").onchange = () => !byId("stop").hidden && byId("input").click();
  byId("screen").onclick = () => start(() => navigator.mediaDevices.getDisplayMedia({ audio: UNPROCESSED, systemAudio: "include" }), { waitForDevice: false });
  byId("screen").hidden = !navigator.mediaDevices.getDisplayMedia;
  byId("stop").onclick = () => stop();
  navigator.mediaDevices.ondevicechange = () => listInputs();
  listInputs();
  if (inputBeforeReload) sendInput(inputBeforeReload);
} else {
  showStatus("The browser does not allow this address to capture sound. Open this page at 127.0.0.1 on the computer that runs genrestream, or open it over https through a proxy.", "bad");
  for (const control of document.querySelectorAll("button, select")) control.disabled = true;
}

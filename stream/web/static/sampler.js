// An audio worklet that converts the captured sound to blocks of 16-bit stereo samples. The worklet runs on the
// browser's audio thread, which is not slowed down when the tab is hidden.

const BLOCK_FRAMES = 4096;

registerProcessor("sampler", class extends AudioWorkletProcessor {
  block = new Int16Array(2 * BLOCK_FRAMES);
  filled = 0;

  process([[left, right = left]]) {
    for (let frame = 0; frame < (left?.length ?? 128); frame++) {
      for (const channel of [left, right]) this.block[this.filled++] = 32767 * Math.max(Math.min(channel?.[frame] ?? 0, 1), -1);
      if (this.filled === this.block.length) {
        this.port.postMessage(this.block);
        this.filled = 0;
      }
    }
    return true;
  }
});

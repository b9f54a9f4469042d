// The diffusion map: the model's training music as points, and the current track as a moving dot with a trail.

import { genreAppearance } from "./genres.js";

const TRAIL_POINTS = 90; // 45 s
const MARGIN = 0.07;

const mean = (points) => points[0].map((_, i) => points.reduce((s, p) => s + p[i], 0) / points.length);
const dot = (a, b) => a.reduce((sum, value, i) => sum + value * b[i], 0);

// Return the two axes of the plane in which the genres' centres are furthest apart, found by gradient ascent. The first
// two diffusion coordinates would be a poor view, because most genres overlap there.
function bestProjection(centres) {
  let axes = [0, 1].map((axis) => centres[0].map((_, i) => Number(i === axis)));
  if (centres.length < 4) return axes;
  const gaps = centres.flatMap((a, i) => centres.slice(0, i).map((b) => a.map((v, k) => v - b[k])));
  for (let round = 0; round < 300; round++) {
    const gradients = axes.map((axis) => axis.map(() => 0));
    for (const gap of gaps) {
      const projected = axes.map((axis) => dot(axis, gap));
      const weight = (Math.hypot(...projected) + 1e-9) ** -3.5; // the closest pairs of centres have the most weight
      gradients.forEach((gradient, a) => gap.forEach((value, i) => (gradient[i] += weight * projected[a] * value)));
    }
    const rate = (0.1 * (1 - round / 300)) / (Math.hypot(...gradients.flat()) || 1);
    const [x, y] = axes.map((axis, a) => axis.map((value, i) => value + rate * gradients[a][i]));
    const unit = (axis) => axis.map((value) => value / Math.hypot(...axis));
    const first = unit(x);
    axes = [first, unit(y.map((value, i) => value - dot(y, first) * first[i]))];
  }
  return axes;
}

export class DiffusionMap {
  background = document.createElement("canvas");
  clusters = [];
  trail = [];

  constructor(canvas) {
    this.canvas = canvas;
  }

  show(pointsByGenre) {
    const genresWithPoints = Object.keys(pointsByGenre).filter((genre) => pointsByGenre[genre].length);
    this.trail = [];
    this.clusters = [];
    this.background.width = 0;
    if (!genresWithPoints.length) return;
    this.axes = bestProjection(genresWithPoints.map((genre) => mean(pointsByGenre[genre])));
    this.ranges = this.axes.map((axis) => {
      const values = Object.values(pointsByGenre).flat().map((point) => dot(axis, point));
      values.sort((a, b) => a - b);
      const trim = Math.floor(values.length / 300);
      return [values[trim], values.at(-1 - trim)];
    });
    this.clusters = genresWithPoints.map((genre) => ({
      genre,
      points: pointsByGenre[genre].map((point) => this.project(point)),
      ...genreAppearance(genre),
    }));
  }

  // Return an embedding's [x, y] in the picture. Both are clamped to stay between 0 and 1.
  project(embedding) {
    return this.axes.map((axis, a) => {
      const [low, high] = this.ranges[a];
      const share = (dot(axis, embedding) - low) / (high - low || 1);
      return Math.min(Math.max(MARGIN + (1 - 2 * MARGIN) * share, 0.02), 0.98);
    });
  }

  // Add the current track's position to the trail. An empty embedding shortens the trail instead.
  addToTrail(embedding) {
    if (embedding.length && this.clusters.length) this.trail.push(this.project(embedding));
    if (this.trail.length > TRAIL_POINTS || !embedding.length) this.trail.shift();
  }

  render(live) {
    const { canvas, background } = this;
    const width = Math.round(canvas.clientWidth * devicePixelRatio);
    const height = Math.round(canvas.clientHeight * devicePixelRatio);
    if (!width || !height) return;
    const unit = Math.min(width, height) / 100;
    if (background.width !== width || background.height !== height) {
      Object.assign(canvas, { width, height });
      Object.assign(background, { width, height });
      this.drawClusters(background.getContext("2d"), unit);
    }
    const context = canvas.getContext("2d");
    context.clearRect(0, 0, width, height);
    context.globalAlpha = live ? 1 : 0.55;
    context.drawImage(background, 0, 0);
    if (live && this.trail.length) this.drawTrail(context, unit);
  }

  drawClusters(context, unit) {
    const { width, height } = context.canvas;
    const size = 0.62 * unit;
    context.globalAlpha = 0.5;
    for (const { points, colour, shape } of this.clusters) {
      const path = new Path2D(shape);
      context.fillStyle = colour;
      for (const [x, y] of points) {
        context.setTransform(size, 0, 0, size, x * width, y * height);
        context.fill(path);
      }
    }
    context.resetTransform();
    const em = Math.max(2.7 * unit, 12 * devicePixelRatio);
    Object.assign(context, { globalAlpha: 1, textAlign: "center", lineJoin: "round" });
    Object.assign(context, { font: `700 ${em}px system-ui, sans-serif`, lineWidth: 0.4 * em });
    context.strokeStyle = "#12151d";
    const placed = [];
    for (const { genre, points, colour } of this.clusters) {
      const half = context.measureText(genre).width / 2;
      let [x, y] = mean(points).map((share, axis) => share * [width, height][axis]);
      x = Math.min(Math.max(x, half + em / 2), width - half - em / 2);
      const collides = (other) => Math.abs(other.x - x) < other.half + half && Math.abs(other.y - y) < em;
      for (let step = 1; step < 5 && placed.some(collides); step++) y += (-1) ** step * step * em / 2;
      if (placed.some(collides) || 2 * half > width / 2) continue; // no room for the name, which the legend still shows
      placed.push({ x, y, half });
      context.fillStyle = colour;
      context.strokeText(genre, x, y);
      context.fillText(genre, x, y);
    }
  }

  drawTrail(context, unit) {
    const points = this.trail.map(([x, y]) => [x * context.canvas.width, y * context.canvas.height]);
    Object.assign(context, { strokeStyle: "#fff", lineCap: "round" });
    points.slice(1).forEach((point, index) => {
      const recency = 1 - (points.length - 2 - index) / TRAIL_POINTS;
      Object.assign(context, { globalAlpha: 0.85 * recency ** 2, lineWidth: (0.2 + 0.35 * recency) * unit });
      context.beginPath();
      context.moveTo(...points[index]);
      context.lineTo(...point);
      context.stroke();
    });
    for (const [radius, alpha, colour] of [[3.6, 0.2, "#fff"], [2, 1, "#090b10"], [1.5, 1, "#fff"]]) {
      Object.assign(context, { globalAlpha: alpha, fillStyle: colour });
      context.beginPath();
      context.arc(...points.at(-1), radius * unit, 0, 2 * Math.PI);
      context.fill();
    }
  }
}

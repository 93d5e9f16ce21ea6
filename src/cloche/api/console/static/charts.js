// Lines and bars. A point is [time in seconds, value].

import { svg } from "./dom.js";

function curve(points, left, right, top, bottom, most) {
  const [first, last] = [points[0][0], points.at(-1)[0]];
  const x = (time) => left + ((right - left) * (time - first)) / (last - first || 1);
  const places = points.map(([time, value]) => `${x(time).toFixed(1)},${(bottom - ((bottom - top) * value) / most).toFixed(1)}`);
  const area = [`${left},${bottom}`, ...places, `${right},${bottom}`];
  return [svg("polygon.area", { points: area.join(" ") }), svg("polyline.line", { points: places.join(" ") })];
}

export function spark(points, least, looks = "") {
  const most = Math.max(least, ...points.map(([, value]) => value));
  const drawn = points.length > 1 && curve(points, 0, 84, 2, 23, most);
  return svg(`svg.spark${looks}`, { viewBox: "0 0 84 24", "aria-hidden": "true" }, drawn);
}

// The least of 1, 2 or 4 times a power of `base` that is no lower.
function ceiling(value, base) {
  const unit = base ** Math.floor(Math.log(value) / Math.log(base));
  return unit * [1, 2, 4, 10].find((it) => unit * it >= value);
}

export function chart({ label, points, show, at, least = 0, bars = false, width = 540, base = 10, looks = "" }) {
  const [left, right, top, bottom] = [66, width - 16, 16, 160];
  const most = ceiling(Math.max(least, ...points.map(([, value]) => value)) || 1, base);
  const grid = [0, 0.5, 1].map((share) => {
    const y = bottom - (bottom - top) * share;
    return [svg("line", { x1: left, x2: right, y1: y, y2: y }), svg("text", { x: left - 8, y: y + 4, "text-anchor": "end" }, show(most * share))];
  });
  const step = (right - left) / points.length;
  function bar([time, value], place) {
    const height = value && Math.max(((bottom - top) * value) / most, 1.5);
    const box = { x: left + step * (place + 0.18), y: bottom - height, width: step * 0.64, height, rx: 2 };
    return svg("rect", box, svg("title", `${at(time)}: ${show(value)}`));
  }
  const ends = points.length > 1 && [
    svg("text", { x: left, y: bottom + 20 }, at(points[0][0])),
    svg("text", { x: right, y: bottom + 20, "text-anchor": "end" }, at(points.at(-1)[0])),
  ];
  const drawn = bars ? points.map(bar) : points.length > 1 && curve(points, left, right, top, bottom, most);
  return svg(`svg.chart${looks}`, { viewBox: `0 0 ${width} 194`, role: "img", "aria-label": label }, grid, ends, drawn);
}

// Pictures. Each comes as a byte a dot, [x][y]: 0 where nothing is seen, and else a step on a logarithmic scale.
"use strict";
const data = JSON.parse(document.getElementById("data").textContent);

function bytesOf(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  return bytes;
}

const palettes = data.palettes.map((base64) => new Uint32Array(bytesOf(base64).buffer));

// The decimal logarithm of each dot, and NaN where nothing is seen.
function logsOf({ levels, low, high }) {
  const logs = Array.from({ length: 256 }, (_, level) => (level ? low + ((high - low) * (level - 1)) / 254 : NaN));
  const bytes = bytesOf(levels);
  const values = new Float32Array(bytes.length);
  for (let at = 0; at < bytes.length; at++) values[at] = logs[bytes[at]];
  return values;
}

// The same over the mean at each radius, on rings half a dot apart.
function overRadialMean(logs, side) {
  const middle = (side - 1) / 2;
  const rings = logs.map((_, at) => 2 * Math.sqrt((Math.floor(at / side) - middle) ** 2 + ((at % side) - middle) ** 2));
  const [sums, weights] = [0, 1].map(() => new Float64Array(2 * side));
  logs.forEach((log, at) => {
    if (Number.isNaN(log)) return;
    const [ring, outer, value] = [Math.floor(rings[at]), rings[at] % 1, Math.exp(Math.LN10 * log)];
    sums[ring] += (1 - outer) * value;
    sums[ring + 1] += outer * value;
    weights[ring] += 1 - outer;
    weights[ring + 1] += outer;
  });
  const means = sums.map((sum, ring) => (weights[ring] > 0 ? Math.log10(sum / weights[ring]) : 0));
  return logs.map((log, at) => {
    const [ring, outer] = [Math.floor(rings[at]), rings[at] % 1];
    return log - (1 - outer) * means[ring] - outer * means[ring + 1];
  });
}

// With x to the right and y upward, turned by `angle` from x toward y. A turned picture needs finer dots.
function paint(canvas, logs, { low, high, palette, angle = 0, finest = 0 }) {
  const side = Math.sqrt(logs.length);
  const zoom = angle ? Math.ceil(finest / side) : 1;
  const width = side * zoom;
  canvas.width = canvas.height = width;
  const image = new ImageData(width, width);
  const dots = new Uint32Array(image.data.buffer);
  const [cos, sin, steps] = [Math.cos(angle) / zoom, Math.sin(angle) / zoom, 254 / (high - low)];
  for (let row = 0; row < width; row++) {
    for (let column = 0; column < width; column++) {
      const right = column + 0.5 - width / 2;
      const up = width / 2 - row - 0.5;
      const x = Math.floor(side / 2 + right * cos + up * sin);
      const y = Math.floor(side / 2 - right * sin + up * cos);
      const log = x < 0 || y < 0 || x >= side || y >= side ? NaN : logs[x * side + y];
      dots[row * width + column] = palette[Number.isNaN(log) ? 0 : 1 + Math.min(254, Math.max(0, Math.round((log - low) * steps)))];
    }
  }
  canvas.getContext("2d").putImageData(image, 0, 0);
}

// The colour scale that the controls ask for.
function scaleOf({ flat, contrast, brightness }) {
  const [low, high] = flat.checked ? [-0.6, 0.6] : data.scale;
  const half = ((high - low) / 2) * 2 ** (-contrast.value / 5);
  const middle = (low + high) / 2 - ((high - low) * brightness.value) / 20;
  return { low: middle - half, high: middle + half, palette: palettes[Number(flat.checked)] };
}

function paintClass(canvas, number, controls, finest) {
  const own = data.classes[number];
  own.logs ??= logsOf(own.picture);
  if (controls.flat.checked) own.flat ??= overRadialMean(own.logs, Math.sqrt(own.logs.length));
  const angle = controls.turned.checked ? own.angle : 0;
  paint(canvas, controls.flat.checked ? own.flat : own.logs, { ...scaleOf(controls), angle, finest });
}

function paintLegend(controls) {
  const { low, high, palette } = scaleOf(controls);
  const bar = new ImageData(new Uint8ClampedArray(palette.slice(1).buffer), 255);
  document.getElementById("bar").getContext("2d").putImageData(bar, 0, 0);
  const rounded = (log) => Number((10 ** log).toPrecision(2));
  controls.low.value = rounded(low);
  controls.high.value = `${rounded(high)} ${controls.flat.checked ? "times the radial mean" : "photons a pixel"}; no pixel sees the grey`;
}

// Draws the similarity network: points in a cube from 0 to 1, which the reader turns, moves and zooms.

// `right` and `down` are how far it has been moved, in pixels at a zoom of 1.
const START = { yaw: -0.6, pitch: 0.35, zoom: 1, right: 0, down: 0 };
const RADIANS_A_PIXEL = 1 / 150;
const KEY_PIXELS = 20;
const REACH = 12;
// As in the legend: a colour, and the corners of a shape. An `open` one is two strokes.
const MARKS = {
  COMPLETED: { tone: "good", corners: Array.from({ length: 10 }, (_, i) => [Math.cos(i * 0.628), Math.sin(i * 0.628)]), size: 0.7 },
  FAILED: { tone: "bad", corners: [[-1, -1], [1, 1], [-1, 1], [1, -1]], open: true },
  TIMEOUT: { tone: "warn", corners: [[0, -1.3], [1.2, 0.9], [-1.2, 0.9]] },
  OUT_OF_MEMORY: { tone: "odd", corners: [[-1, -1], [1, -1], [1, 1], [-1, 1]], size: 0.9 },
  NODE_FAIL: { tone: "note", corners: [[0, -1.4], [1.2, 0], [0, 1.4], [-1.2, 0]] },
};
const OTHER = { tone: "quiet", corners: [[0, -1], [0, 1], [-1, 0], [1, 0]], open: true };

const view = { ...START };
let canvas, network, pen, colours, dragged, pointed;
let spots = [];

const within = (low, value, high) => Math.min(Math.max(value, low), high);

// The second axis points into the page, and the third up. Zooming in draws the failures towards the middle.
function project(place) {
  const pull = Math.max(1 - view.zoom ** -3, 0);
  const [x, y, z] = place.map((value, axis) => value - 0.5 - pull * (network.focus[axis] - 0.5));
  const across = x * Math.cos(view.yaw) - y * Math.sin(view.yaw);
  const away = x * Math.sin(view.yaw) + y * Math.cos(view.yaw);
  const up = z * Math.cos(view.pitch) + away * Math.sin(view.pitch);
  const depth = away * Math.cos(view.pitch) - z * Math.sin(view.pitch);
  const nearness = 5 / (5 + depth);
  const scale = 0.58 * Math.min(canvas.clientWidth, canvas.clientHeight) * view.zoom * nearness;
  return {
    x: canvas.clientWidth / 2 + view.right * view.zoom + across * scale,
    y: canvas.clientHeight * 0.46 + view.down * view.zoom - up * scale,
    nearness,
  };
}

function lines(pairs, tone, { alpha = 1, width = 1, dash = [] } = {}) {
  Object.assign(pen, { strokeStyle: colours[tone], globalAlpha: alpha, lineWidth: width });
  pen.setLineDash(dash);
  pen.beginPath();
  for (const [from, to] of pairs) {
    pen.moveTo(from.x, from.y);
    pen.lineTo(to.x, to.y);
  }
  pen.stroke();
}

function edges(low, high) {
  const corner = (bits) => project(low.map((value, axis) => (bits & (1 << axis) ? high[axis] : value)));
  const starts = (step) => [0, 1, 2, 3, 4, 5, 6, 7].filter((bits) => !(bits & step));
  return [1, 2, 4].flatMap((step) => starts(step).map((bits) => [corner(bits), corner(bits | step)]));
}

function write(text, { x, y }, tone, weight = 400) {
  pen.setLineDash([]);
  Object.assign(pen, { font: `${weight} 13px system-ui, sans-serif`, textAlign: "center", textBaseline: "middle" });
  Object.assign(pen, { globalAlpha: 1, lineWidth: 4, lineJoin: "round", strokeStyle: colours.card, fillStyle: colours[tone] });
  const half = pen.measureText(text).width / 2 + 2;
  const place = [within(half, x, canvas.clientWidth - half), within(9, y, canvas.clientHeight - 9)];
  pen.strokeText(text, ...place);
  pen.fillText(text, ...place);
}

function mark({ x, y, nearness, state }) {
  const { tone, corners, open, size = 1 } = MARKS[state] ?? OTHER;
  const radius = (canvas.clientWidth < 500 ? 2.6 : 3.6) * size * nearness ** 2;
  const points = corners.map(([dx, dy]) => ({ x: x + dx * radius, y: y + dy * radius }));
  if (open) return lines([points.slice(0, 2), points.slice(2)], tone, { width: 1.8 });
  Object.assign(pen, { fillStyle: colours[tone], globalAlpha: state === "COMPLETED" ? 0.6 : 0.95 });
  pen.beginPath();
  points.forEach((point) => pen.lineTo(point.x, point.y));
  pen.fill();
}

// Each axis is an edge of the cube, from its low end to its high one, and has its name beside it.
const AXES = [
  { from: [0, 0, 0], to: [1, 0, 0], name: [0.5, -0.28, -0.04] },
  { from: [1, 0, 0], to: [1, 1, 0], name: [1.3, 0.5, -0.04] },
  { from: [0, 0, 0], to: [0, 0, 1], name: [-0.14, -0.14, 0.5] },
];

function drawAxes() {
  AXES.forEach(({ from, to, name }, axis) => {
    const [tail, head] = [project(from), project(to)];
    const angle = Math.atan2(tail.y - head.y, tail.x - head.x);
    const barbs = [-0.4, 0.4].map((side) => ({ x: head.x + 10 * Math.cos(angle + side), y: head.y + 10 * Math.sin(angle + side) }));
    lines([tail, ...barbs].map((end) => [end, head]), "ink", { width: 1.5, alpha: 0.7 });
    const place = project(name);
    const [x, y] = [within(0, place.x, canvas.clientWidth), within(17, place.y, canvas.clientHeight - 17)];
    // Names that are far outside would pile up in a corner.
    if (Math.hypot(x - place.x, y - place.y) > 60) return;
    write(network.axes[axis][0], { x, y: y - 8 }, "ink", 600);
    write(network.axes[axis][1], { x, y: y + 8 }, "quiet");
  });
}

function draw() {
  if (!canvas?.isConnected) return;
  const style = getComputedStyle(canvas);
  const tones = ["good", "bad", "warn", "odd", "note", "quiet", "ink", "card", "line"];
  colours = Object.fromEntries(tones.map((tone) => [tone, style.getPropertyValue(`--${tone}`)]));
  canvas.width = canvas.clientWidth * devicePixelRatio;
  canvas.height = canvas.clientHeight * devicePixelRatio;
  pen.scale(devicePixelRatio, devicePixelRatio);
  spots = network.jobs.map(([x, y, z, id, state]) => ({ ...project([x, y, z]), id, state }));
  lines(edges([0, 0, 0], [1, 1, 1]), "line");
  lines(network.links.map((ends) => ends.map((end) => spots[end])), "quiet", { alpha: 0.35 });
  [...spots].sort((a, b) => a.nearness - b.nearness).forEach(mark);
  network.regions.forEach(([low, high], index) => {
    lines(edges(low, high), "bad", { alpha: 0.55, dash: [5, 4] });
    write(`region ${"ABC"[index]}`, project([(low[0] + high[0]) / 2, (low[1] + high[1]) / 2, high[2]]), "bad", 700);
  });
  drawAxes();
  if (pointed) write(`job ${pointed.id}: ${pointed.state.toLowerCase().replaceAll("_", " ")}`, { x: pointed.x, y: pointed.y - 16 }, "ink", 600);
}

function change(changes) {
  Object.assign(view, changes);
  pointed = undefined;
  draw();
}

const zoom = (factor) => change({ zoom: within(0.5, view.zoom * factor, 5) });

function push(dx, dy, { shiftKey }) {
  if (shiftKey || document.getElementById("moving").checked) {
    change({ right: view.right + dx / view.zoom, down: view.down + dy / view.zoom });
  } else {
    change({ yaw: view.yaw + dx * RADIANS_A_PIXEL, pitch: within(-1.5, view.pitch + dy * RADIANS_A_PIXEL, 1.5) });
  }
}

function spotAt({ offsetX, offsetY }) {
  const distance = (spot) => Math.hypot(spot.x - offsetX, spot.y - offsetY);
  return spots.filter((spot) => distance(spot) < REACH).sort((a, b) => distance(a) - distance(b))[0];
}

const KEYS = {
  ArrowLeft: (event) => push(-KEY_PIXELS, 0, event),
  ArrowRight: (event) => push(KEY_PIXELS, 0, event),
  ArrowUp: (event) => push(0, -KEY_PIXELS, event),
  ArrowDown: (event) => push(0, KEY_PIXELS, event),
  "+": () => zoom(1.2),
  "-": () => zoom(1 / 1.2),
  0: () => change(START),
};

const HANDLERS = {
  keydown(event) {
    if (!KEYS[event.key] || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    KEYS[event.key](event);
  },
  pointerdown(event) {
    dragged = { x: event.clientX, y: event.clientY, way: 0 };
    canvas.setPointerCapture(event.pointerId);
  },
  pointermove(event) {
    if (dragged && event.buttons) {
      const [dx, dy] = [event.clientX - dragged.x, event.clientY - dragged.y];
      dragged = { x: event.clientX, y: event.clientY, way: dragged.way + Math.hypot(dx, dy) };
      push(dx, dy, event);
    } else if (pointed?.id !== spotAt(event)?.id) {
      pointed = spotAt(event);
      draw();
    }
  },
  click(event) {
    const spot = dragged?.way > 4 ? undefined : spotAt(event);
    if (spot) location.href = `job?${new URLSearchParams({ id: spot.id, cluster: network.cluster })}`;
  },
};

// A refresh may bring new jobs, or the first.
function load() {
  canvas = document.getElementById("network");
  if (!canvas) return;
  [network, pen] = [JSON.parse(canvas.dataset.network), canvas.getContext("2d")];
  for (const [name, handler] of Object.entries(HANDLERS)) canvas.addEventListener(name, handler);
  draw();
}

document.addEventListener("click", ({ target }) => KEYS[target.dataset.key]?.());
document.addEventListener("refreshed", load);
addEventListener("resize", draw);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", draw);
load();

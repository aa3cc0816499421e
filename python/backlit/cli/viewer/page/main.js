// The page's state, and what each control does to it. Names from files are only ever set as text.

import { Camera } from "./camera.js";
import { attachControls } from "./controls.js";
import { showFigures } from "./figures.js";
import { Frames, Refusal, ask, pause, windowSize } from "./frames.js";
import { CropBox, Frusta } from "./overlay.js";

const POLL_MILLISECONDS = 400, MESSAGE_MILLISECONDS = 6000;
// A new crop box's half extent, in radii of the subject.
const FIRST_BOX = 0.6;
// A running fit gets this many times as long to itself as redrawing its scene takes.
const FIT_PRIORITY = 4;

const ui = Object.fromEntries([...document.querySelectorAll("[id]")].map(each => [each.id, each]));

const state = {
  /** Both are there once the server has a scene. */
  layout: null,
  camera: null,
  crop: null,
  keys: [],

  get dragLooks() {
    return ui.drag.value === "looks";
  },

  request() {
    // The view's angles are about this up, whatever a running fit has made of it since.
    return { view: this.camera.view, up: this.layout.up, crop: this.crop, show: ui.show.value };
  },

  move(camera) {
    this.camera = camera;
    ui.fov.value = camera.view.fov;
    frames.redraw();
  },

  setCrop(box) {
    this.crop = box;
    ui.crop.checked = Boolean(box);
    ui.handles.disabled = !box;
    drawOverlay();
    frames.redraw();
  },

  async saveCrop() {
    await ask("crop", "json", { crop: this.crop });
    tell(this.crop ? "Crop saved: backlit export and render obey it." : "Crop removed.");
  },
};

let shownCamera, messageEnds = 0;
const frusta = new Frusta(ui.frusta, visitPhoto), box = new CropBox(ui.box, state);
const frames = new Frames(ui.picture, state, camera => {
  shownCamera = camera;
  drawOverlay();
});

/** The lines belong to the frame on the screen, which lags behind a camera that is moving. */
function drawOverlay() {
  if (!shownCamera) return;
  frusta.draw(shownCamera, ui.cameras.checked);
  box.draw(shownCamera, ui.handles.checked && state.crop);
}

function tell(text) {
  ui.message.textContent = text;
  messageEnds = performance.now() + MESSAGE_MILLISECONDS;
}

function download(blob, suffix) {
  const href = URL.createObjectURL(blob), name = ui.name.textContent + suffix;
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

async function loadLayout() {
  const up = ui.up.value ? ui.up.value.split(",").map(Number) : null;
  const layout = await ask("layout", "json", { up, ...windowSize() });
  state.layout = layout;
  frusta.set(layout);
  ui.photos.hidden = !layout.photos.length;
  const options = layout.photos.map(({ name }, index) => new Option(name, index));
  ui.photo.replaceChildren(new Option("Go to a photo", ""), ...options);
  return layout;
}

async function goHome() {
  const { opening, horizon } = await loadLayout();
  state.move(new Camera(opening, horizon));
}

function visitPhoto(index) {
  ui.photo.value = index;
  state.move(new Camera(state.layout.photos[index].view, state.layout.horizon));
}

function setKeys(keys) {
  state.keys = keys;
  ui.keys.replaceChildren(...keys.map((view, index) => Object.assign(
    document.createElement("button"),
    { textContent: index + 1, onclick: () => state.move(state.camera.with(view)) },
  )));
  ui.unkey.disabled = keys.length < 1;
  ui.video.disabled = keys.length < 2;
}

ui.home.onclick = goHome;
ui.up.onchange = () => {
  setKeys([]);  // Their angles were about the old axis.
  return goHome();
};
ui.show.onchange = onresize = () => state.camera && frames.redraw();
ui.fov.oninput = () => state.move(state.camera.with({ fov: ui.fov.valueAsNumber }));
ui.cameras.onchange = ui.handles.onchange = drawOverlay;
ui.photo.onchange = () => ui.photo.value && visitPhoto(Number(ui.photo.value));

ui.stage.ondblclick = async ({ x, y }) => {
  if (!state.camera) return;
  const ray = state.camera.ray(x, y), probe = state.camera.facing(ray, state.camera.view.distance);
  const view = { ...probe.view, fov: 1 };
  const { depth } = await ask("pick", "json", { ...state.request(), view });
  if (depth > 0) state.move(probe.facing(ray, depth));
};

let lastBox;
ui.crop.onchange = () => {
  const { axes, center, radius } = state.layout;
  lastBox = state.crop ?? lastBox ?? { axes, center, half_extents: Array(3).fill(FIRST_BOX * radius) };
  state.setCrop(ui.crop.checked ? lastBox : null);
  return state.saveCrop();
};

ui.snapshot.onclick = async () => {
  download(await ask("snapshot", "blob", { ...state.request(), ...windowSize() }), ".png");
};

ui.key.onclick = () => setKeys([...state.keys, state.camera.view]);
ui.unkey.onclick = () => setKeys(state.keys.slice(0, -1));
ui.cancel.onclick = () => ask("cancel", "json", {});
ui.video.onclick = async () => {
  const [width, height] = ui.size.value.split("x").map(Number);
  const fields = { keys: state.keys, seconds: ui.seconds.valueAsNumber, width, height };
  [ui.filming.hidden, ui.video.hidden] = [false, true];
  try {
    download(await ask("video", "blob", { ...state.request(), ...fields }), ".mp4");
  } finally {
    [ui.filming.hidden, ui.video.hidden] = [true, false];
  }
};

addEventListener("unhandledrejection", event => {
  tell(event.reason.message);
  if (event.reason instanceof Refusal) event.preventDefault();
});

let shownRevision = 0;
async function poll() {
  const { name, revision, problem, figures, filmed } = await ask("status", "json");
  ui.name.textContent = name;
  document.title = `${name} - backlit`;
  ui.filmed.value = filmed;
  showFigures(ui, figures);
  if (problem || performance.now() > messageEnds) ui.message.textContent = problem;

  if (revision && !state.camera) {
    shownRevision = revision;
    await goHome();
    state.setCrop(state.layout.crop);
    ui.controls.disabled = false;
  } else if (revision !== shownRevision && frames.isIdle && !document.hidden) {
    const isFitting = figures.step < figures.steps;
    if (isFitting && performance.now() < frames.rested + FIT_PRIORITY * frames.cost) return;
    shownRevision = revision;
    frames.redraw(false);
  }
}

ui.panel.open = innerWidth > 700;
setKeys([]);
attachControls(ui.stage, state);
for (;;) {
  await poll().catch(error => { ui.message.textContent = error.message; });
  await pause(POLL_MILLISECONDS);
}

// Mouse, touch and keyboard, turned into moves of the camera.

import { clamp, offset } from "./camera.js";

// In degrees for a drag over the window's height, and for a second of an arrow key.
const ORBIT_RATE = 240, LOOK_RATE = 70;
// In radii of the subject a second.
const FLYING_SPEED = 1, HURRY = 4;
const NEAREST = 1e-3, FARTHEST = 1e4;

// By their place on the keyboard, whatever its layout: right, up, forward; azimuth, elevation.
const KEYS = {
  KeyD: [0, 1], KeyA: [0, -1], KeyE: [1, 1], KeyQ: [1, -1], KeyW: [2, 1], KeyS: [2, -1],
  ArrowLeft: [3, 1], ArrowRight: [3, -1], ArrowDown: [4, 1], ArrowUp: [4, -1],
};

/** `state` has `camera`, `layout` and `dragLooks`, and `move(camera)`. */
export function attachControls(stage, state) {
  const zoomed = (camera, factor) => {
    const { radius } = state.layout;
    const distance = clamp(camera.view.distance * factor, NEAREST * radius, FARTHEST * radius);
    return camera.with({ distance });
  };
  const pointers = new Map();
  const pinch = () => {
    const [a, b] = pointers.values();
    return { x: (a.x + b.x) / 2, y: (a.y + b.y) / 2, span: Math.hypot(a.x - b.x, a.y - b.y) || 1 };
  };

  stage.addEventListener("pointerdown", event => {
    document.activeElement.blur();
    if (state.camera) pointers.set(event.pointerId, { x: event.x, y: event.y });
  });
  for (const name of ["pointerup", "pointercancel"]) {
    addEventListener(name, event => pointers.delete(event.pointerId));
  }
  addEventListener("pointermove", event => {
    if (!pointers.has(event.pointerId)) return;
    const isPinch = pointers.size > 1, { camera } = state;
    const before = isPinch ? pinch() : pointers.get(event.pointerId);
    pointers.set(event.pointerId, { x: event.x, y: event.y });
    const after = isPinch ? pinch() : event;
    const x = (after.x - before.x) / innerHeight, y = (after.y - before.y) / innerHeight;
    if (isPinch) {
      state.move(zoomed(camera.panned(x, y), before.span / after.span));
    } else if (event.buttons > 1 || (event.shiftKey && !held.size)) {
      state.move(camera.panned(x, y));
    } else if (state.dragLooks || held.size) {
      state.move(camera.turned(-camera.view.fov * x, camera.view.fov * y));
    } else {
      state.move(camera.orbited(-ORBIT_RATE * x, ORBIT_RATE * y));
    }
  });
  stage.addEventListener("wheel", event => {
    event.preventDefault();
    // A touchpad's pinch comes as small turns of the wheel with the control key.
    const rate = event.deltaMode ? 0.03 : event.ctrlKey ? 0.01 : 0.001;
    if (state.camera) state.move(zoomed(state.camera, Math.exp(event.deltaY * rate)));
  }, { passive: false });
  stage.addEventListener("contextmenu", event => event.preventDefault());

  const held = new Set();
  let hurrying = false, lastTime = 0;

  function fly() {
    const now = performance.now(), seconds = Math.min(now - lastTime, 250) / 1000;
    lastTime = now;
    if (!held.size) return;
    const amounts = [0, 0, 0, 0, 0];
    for (const [slot, sign] of [...held].map(code => KEYS[code])) amounts[slot] += sign * seconds;
    const { camera, layout } = state;
    const speed = FLYING_SPEED * layout.radius * (hurrying ? HURRY : 1);
    const axes = [camera.axes[0], camera.horizon[1], camera.axes[2]];
    const shift = offset([0, 0, 0], axes, amounts.slice(0, 3).map(each => each * speed));
    state.move(camera.moved(shift).turned(amounts[3] * LOOK_RATE, amounts[4] * LOOK_RATE));
  }

  function animate() {
    if (held.size) fly();
    requestAnimationFrame(animate);
  }

  addEventListener("keydown", event => {
    hurrying = event.shiftKey;
    const isForWidget = event.code.startsWith("Arrow") && event.target.matches("select, input");
    const isShortcut = event.ctrlKey || event.metaKey || event.altKey;
    if (!(event.code in KEYS) || isForWidget || isShortcut || !state.camera) return;
    event.preventDefault();
    fly();
    held.add(event.code);
  });
  addEventListener("keyup", event => {
    fly();
    hurrying = event.shiftKey;
    held.delete(event.code);
  });
  addEventListener("blur", () => held.clear());
  animate();
}

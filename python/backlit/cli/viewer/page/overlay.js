// The lines over the picture: the photos' cameras, and the crop box with a handle on each face.

import { add, dot, offset } from "./camera.js";

// In radii of the subject.
const FRUSTUM_DEPTH = 0.07, THINNEST_BOX = 0.005;
const CORNERS = [[-1, -1], [1, -1], [1, 1], [-1, 1]];
const FACES = [0, 1, 2].flatMap(axis => [[axis, -1], [axis, 1]]);

function create(parent, tag, title) {
  const element = parent.appendChild(document.createElementNS(parent.namespaceURI, tag));
  if (title) create(element, "title").textContent = title;
  return element;
}

/** An SVG path along points of the world, cut where it passes behind the camera. */
function outline(camera, points) {
  const near = 1e-3 * camera.view.distance, local = points.map(each => camera.toLocal(each));
  const cut = (a, b) => a[2] >= near ? a : add(a, add(b, a, -1), (near - a[2]) / (b[2] - a[2]));
  let path = "";
  for (let i = 1; i < local.length; i++) {
    const [a, b] = [local[i - 1], local[i]];
    if (a[2] < near && b[2] < near) continue;
    if (i === 1 || a[2] < near) path += `M${camera.project(cut(a, b))}`;
    path += `L${camera.project(cut(b, a))}`;
  }
  return path;
}

export class Frusta {
  constructor(group, visit) {
    Object.assign(this, { group, visit });
  }

  set({ photos, radius }) {
    this.group.replaceChildren();
    this.depth = FRUSTUM_DEPTH * radius;
    this.frusta = photos.map(({ name, eye, axes, tangents: [x, y] }, index) => {
      const [a, b, c, d] = CORNERS.map(([i, j]) =>
        offset(eye, axes, [i * x, j * y, 1].map(each => each * this.depth)));
      const path = create(this.group, "path", name);
      path.onclick = () => this.visit(index);
      return { path, eye, points: [a, b, c, d, a, eye, b, c, eye, d] };
    });
  }

  draw(camera, shown) {
    this.group.toggleAttribute("hidden", !shown);
    for (const { path, eye, points } of shown ? this.frusta : []) {
      // One that is right beside the eye would cover the picture.
      const isClose = Math.hypot(...add(eye, camera.eye, -1)) < 5 * this.depth;
      path.setAttribute("d", isClose ? "" : outline(camera, points));
    }
  }
}

export class CropBox {
  /** `state` has `camera`, `layout` and `crop`, and `setCrop(box)` and `saveCrop()`. */
  constructor(group, state) {
    Object.assign(this, { group, state, edges: create(group, "path") });
    this.handles = FACES.map(([axis, side]) => {
      const handle = create(group, "circle");
      handle.onpointerdown = event => {
        event.stopPropagation();
        handle.setPointerCapture(event.pointerId);
        const start = state.crop, grip = this.along(start, axis, event);
        handle.onpointermove = move =>
          this.push(start, axis, side, side * (this.along(start, axis, move) - grip));
      };
      handle.onlostpointercapture = () => {
        handle.onpointermove = null;
        state.saveCrop();
      };
      return handle;
    });
  }

  /** How far along an axis of the box the pointer's ray passes closest. */
  along(box, axis, { x, y }) {
    const { camera } = this.state, line = box.axes[axis];
    const ray = camera.ray(x, y), toEye = add(camera.eye, box.center, -1);
    const normal = add(line, ray, -dot(line, ray) / dot(ray, ray));
    // Seen end on, an axis would race away at the least move.
    return dot(normal, toEye) / Math.max(dot(normal, line), 1e-3);
  }

  /** Moves one face outwards, and leaves the opposite one. */
  push(box, axis, side, distance) {
    const half = box.half_extents[axis];
    const growth = Math.max(distance / 2, THINNEST_BOX * this.state.layout.radius - half);
    this.state.setCrop({
      axes: box.axes,
      center: add(box.center, box.axes[axis], side * growth),
      half_extents: box.half_extents.with(axis, half + growth),
    });
  }

  draw(camera, box) {
    this.group.toggleAttribute("hidden", !box);
    if (!box) return;
    const point = signs => offset(box.center, box.axes, signs.map((s, i) => s * box.half_extents[i]));
    const edges = [0, 1, 2].flatMap(axis => CORNERS.map(corner =>
      outline(camera, [-1, 1].map(end => point(corner.toSpliced(axis, 0, end))))));
    this.edges.setAttribute("d", edges.join(""));
    FACES.forEach(([axis, side], i) => {
      const local = camera.toLocal(point([0, 0, 0].with(axis, side)));
      const [x, y] = local[2] > 0 ? camera.project(local) : [-100, -100];
      this.handles[i].setAttribute("cx", x);
      this.handles[i].setAttribute("cy", y);
    });
  }
}

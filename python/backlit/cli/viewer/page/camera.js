// A camera with a level horizon. Its `view` is what `Camera.orbit` takes on the server.

export const add = (a, b, scale = 1) => a.map((each, i) => each + scale * b[i]);
export const dot = (a, b) => a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
export const clamp = (value, least, greatest) => Math.min(Math.max(value, least), greatest);
/** `origin` plus so much of each of the `axes`. */
export const offset = (origin, axes, amounts) =>
  amounts.reduce((point, amount, i) => add(point, axes[i], amount), origin);

const radians = degrees => degrees * Math.PI / 180;
const degrees = radians => radians * 180 / Math.PI;
const ZERO = [0, 0, 0];

export class Camera {
  /** `horizon` has the directions of azimuth 90°, of up, and of azimuth 0. */
  constructor(view, horizon) {
    this.view = view;
    this.horizon = horizon;
    const [turn, tilt] = [view.azimuth, view.elevation].map(radians);
    const level = offset(ZERO, horizon, [Math.sin(turn), 0, Math.cos(turn)]);
    const plane = [level, horizon[1]];
    /** Right, down and forward. */
    this.axes = [
      offset(ZERO, horizon, [Math.cos(turn), 0, -Math.sin(turn)]),
      offset(ZERO, plane, [Math.sin(tilt), -Math.cos(tilt)]),
      offset(ZERO, plane, [-Math.cos(tilt), -Math.sin(tilt)]),
    ];
    this.eye = add(view.target, this.axes[2], -view.distance);
    this.tangent = Math.tan(radians(view.fov) / 2);
  }

  with(changes) {
    return new Camera({ ...this.view, ...changes }, this.horizon);
  }

  /** Turns about the target. */
  orbited(azimuth, elevation) {
    return this.with({
      azimuth: this.view.azimuth + azimuth,
      elevation: clamp(this.view.elevation + elevation, -90, 90),
    });
  }

  /** Turns about the eye. */
  turned(azimuth, elevation) {
    const camera = this.orbited(azimuth, elevation);
    return camera.moved(add(this.eye, camera.eye, -1));
  }

  moved(shift) {
    return this.with({ target: add(this.view.target, shift) });
  }

  /** Drags the plane of the target by so many heights of the picture. */
  panned(x, y) {
    const scale = -2 * this.tangent * this.view.distance;
    return this.moved(offset(ZERO, this.axes, [x * scale, y * scale]));
  }

  /** Faces a direction, with the target at a distance. */
  facing(direction, distance) {
    const [x, y, z] = this.horizon.map(axis => -dot(axis, direction));
    return this.with({
      target: add(this.eye, direction, distance / Math.hypot(...direction)),
      azimuth: degrees(Math.atan2(x, z)),
      elevation: degrees(Math.atan2(y, Math.hypot(x, z))),
      distance,
    });
  }

  toLocal(point) {
    const relative = add(point, this.eye, -1);
    return this.axes.map(axis => dot(axis, relative));
  }

  /** The window's pixel for a point in the camera's frame. */
  project([x, y, z]) {
    const focal = innerHeight / 2 / this.tangent;
    return [innerWidth / 2 + focal * x / z, innerHeight / 2 + focal * y / z];
  }

  /** The direction through a pixel of the window. */
  ray(x, y) {
    const focal = innerHeight / 2 / this.tangent;
    return offset(ZERO, this.axes, [x - innerWidth / 2, y - innerHeight / 2, focal]);
  }
}

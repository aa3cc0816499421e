// Asking the server for things, and keeping the canvas up to date with its frames.

import { clamp } from "./camera.js";

const DRAFT_MILLISECONDS = 50, REST_MILLISECONDS = 150, LONGEST_SIDE = 2560;

export const pause = milliseconds => new Promise(resolve => setTimeout(resolve, milliseconds));

/** What the user should be told, as opposed to a fault of the page. */
export class Refusal extends Error {}

/** The server's answer, read as `"json"` or as a `"blob"`. With `fields` it is a POST. */
export async function ask(address, form, fields) {
  const headers = { "Content-Type": "application/json" };
  const request = fields && { method: "POST", headers, body: JSON.stringify(fields) };
  let complaint;
  try {
    const response = await fetch(address, request);
    if (response.ok) return await response[form]();
    complaint = await response.text();
  } catch {
    complaint = "backlit has stopped.";
  }
  throw new Refusal(complaint);
}

/** The window in the screen's pixels, times `scale`. */
export function windowSize(scale = 1) {
  const density = Math.min(devicePixelRatio, LONGEST_SIDE / Math.max(innerWidth, innerHeight));
  const side = length => Math.max(1, Math.round(length * density * scale));
  return { width: side(innerWidth), height: side(innerHeight) };
}

/** One request is in flight at a time: drafts that keep up with a move, then a full picture. */
export class Frames {
  #stale = false;
  #drawing = false;
  #draftScale = 0.4;
  /** When the last picture had arrived, and how long it had taken with its draft. */
  rested = 0;
  cost = 0;

  /** `state` has `camera` and `request()`. `drawn` is told each frame's camera. */
  constructor(canvas, state, drawn) {
    Object.assign(this, { canvas, state, drawn });
  }

  get isIdle() {
    return !this.#drawing;
  }

  /** With `moving`, a quick draft comes first. */
  async redraw(moving = true) {
    this.#stale = true;
    if (this.#drawing) return;
    this.#drawing = true;
    this.canvas.ariaBusy = "true";
    try {
      for (; this.#stale; moving = true) {
        this.#stale = false;
        const start = performance.now(), scale = moving ? this.#draftScale : 1;
        await this.#draw(scale);
        if (moving) {
          const speedup = Math.sqrt(DRAFT_MILLISECONDS / (performance.now() - start));
          this.#draftScale = clamp(scale * speedup, 0.15, 1);
        }
        if (scale < 1) {
          const until = performance.now() + REST_MILLISECONDS;
          while (!this.#stale && performance.now() < until) await pause(10);
          if (!this.#stale) await this.#draw(1);
        }
        this.rested = performance.now();
        this.cost = this.rested - start;
      }
    } finally {
      this.#drawing = false;
      this.canvas.ariaBusy = "false";
    }
  }

  async #draw(scale) {
    const { camera } = this.state, size = windowSize(scale);
    const jpeg = await ask("frame", "blob", { ...this.state.request(), ...size });
    const bitmap = await createImageBitmap(jpeg);
    Object.assign(this.canvas, size).getContext("2d").drawImage(bitmap, 0, 0);
    bitmap.close();
    this.drawn(camera);
  }
}

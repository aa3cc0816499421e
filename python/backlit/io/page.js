// Draws the Gaussian splats in this page with WebGL 2, as backlit does: each is flattened onto the
// picture, and they are blended in the order of their centres' depths. They come as SPZ version 3
// with y up and harmonics to degree 3.
"use strict";

const TEXTURE_WIDTH = 4096;
const HELP = "Drag to orbit · right-drag or two fingers to pan · scroll or pinch to zoom · WASD to fly · double-click to reset";

const VERTEX_SHADER = `#version 300 es
precision highp float;
precision highp int;
uniform highp sampler2D shapes;   // Three texels: mean and opacity, then the covariance.
uniform highp usampler2D colors;  // Three texels: 16 coefficients of three bytes.
uniform mat3 toCamera;            // Into axes that point right, down and forward.
uniform vec3 eye;
uniform vec2 size;
uniform float focal;
uniform bool antialiased;
in uint splat;
out vec2 offset;                  // In standard deviations.
flat out vec4 peak;

uvec4 bytes[3];

ivec2 texel(uint part) {
  uint i = 3u * splat + part;
  return ivec2(i % ${TEXTURE_WIDTH}u, i / ${TEXTURE_WIDTH}u);
}
float byteAt(int i) { return float(bytes[i / 16][i / 4 % 4] >> (i % 4 * 8) & 255u); }
vec3 stored(int k) { return vec3(byteAt(3 * k), byteAt(3 * k + 1), byteAt(3 * k + 2)); }

vec3 colorAlong(vec3 direction) {
  for (uint i = 0u; i < 3u; ++i) bytes[i] = texelFetch(colors, texel(i), 0);
  float x = direction.x, y = direction.y, z = direction.z, xx = x * x, yy = y * y, zz = z * z;
  float basis[15] = float[](
    -0.4886025 * y, 0.4886025 * z, -0.4886025 * x,
    1.0925484 * x * y, -1.0925484 * y * z, 0.3153916 * (3. * zz - 1.), -1.0925484 * x * z,
    0.5462742 * (xx - yy),
    -0.5900436 * y * (3. * xx - yy), 2.8906114 * x * y * z, -0.4570458 * y * (5. * zz - 1.),
    0.3731763 * z * (5. * zz - 3.), -0.4570458 * x * (5. * zz - 1.), 1.4453057 * z * (xx - yy),
    -0.5900436 * x * (xx - 3. * yy));
  vec3 color = 0.5 + 0.2820948 * (stored(0) / 255. - 0.5) / 0.15;
  for (int k = 0; k < 15; ++k) color += basis[k] * (stored(k + 1) / 128. - 1.);
  return max(color, 0.);
}

void main() {
  gl_Position = vec4(0, 0, 2, 1);  // Out of view, unless the splat turns out to be in it.
  vec4 mean = texelFetch(shapes, texel(0u), 0);
  vec3 p = toCamera * (mean.xyz - eye);
  if (p.z < 1e-3) return;

  // Flatten the covariance. Far outside the picture, the perspective's shear is held back.
  vec3 a = texelFetch(shapes, texel(1u), 0).xyz, b = texelFetch(shapes, texel(2u), 0).xyz;
  mat3 covariance = mat3(a, a.y, b.xy, a.z, b.yz);
  vec2 slope = clamp(p.xy / p.z, -0.65 * size / focal, 0.65 * size / focal);
  mat3x2 jacobian = focal / p.z * mat3x2(1, 0, 0, 1, -slope) * toCamera;
  mat2 sharp = jacobian * covariance * transpose(jacobian), blurred = sharp + mat2(0.3);
  float opacity = mean.w;
  if (antialiased) opacity *= sqrt(max(determinant(sharp) / determinant(blurred), 0.));
  if (!(255. * opacity >= 1.)) return;

  // A rectangle along the ellipse's axes, out to where it has faded below one part in 255.
  float middle = (blurred[0].x + blurred[1].y) / 2.;
  vec2 skew = vec2(blurred[0].x - middle, blurred[0].y);
  vec2 deviations = sqrt(max(middle + vec2(1, -1) * length(skew), 0.3));
  float angle = skew == vec2(0) ? 0. : atan(skew.y, skew.x) / 2.;
  mat2 axes = mat2(cos(angle), sin(angle), -sin(angle), cos(angle));
  offset = sqrt(2. * log(255. * opacity)) * vec2(2 * ivec2(gl_VertexID & 1, gl_VertexID >> 1) - 1);
  vec2 pixel = focal * p.xy / p.z + axes * (deviations * offset);
  gl_Position = vec4(vec2(2, -2) * pixel / size, 0, 1);
  peak = vec4(colorAlong(normalize(mean.xyz - eye)), opacity);
}`;

const FRAGMENT_SHADER = `#version 300 es
precision highp float;
in vec2 offset;
flat in vec4 peak;
out vec4 color;

void main() {
  float alpha = min(0.999, peak.a * exp(-0.5 * dot(offset, offset)));
  if (255. * alpha < 1.) discard;
  color = vec4(alpha * peak.rgb, alpha);
}`;

const dot = (a, b) => a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
const along = (point, direction, length) => point.map((x, i) => x + length * direction[i]);

async function inflate(base64) {
  const text = atob(base64), packed = new Uint8Array(text.length);
  for (let i = 0; i < text.length; ++i) packed[i] = text.charCodeAt(i);
  const stream = new Blob([packed]).stream().pipeThrough(new DecompressionStream("gzip"));
  return new Response(stream).arrayBuffer();
}

/** The rows of the rotation that SPZ packs as the three smallest parts of a quaternion. */
function rotationOf(word) {
  const q = [0, 0, 0, 0], largest = word >>> 30;
  for (let i = 3; i >= 0; --i) {
    if (i === largest) continue;
    q[i] = (word & 512 ? -Math.SQRT1_2 : Math.SQRT1_2) * (word & 511) / 511;
    word >>>= 10;
  }
  q[largest] = Math.sqrt(Math.max(0, 1 - dot(q, q) - q[3] * q[3]));
  const [x, y, z, w] = q;
  return [
    [1 - 2 * (y * y + z * z), 2 * (x * y - w * z), 2 * (x * z + w * y)],
    [2 * (x * y + w * z), 1 - 2 * (x * x + z * z), 2 * (y * z - w * x)],
    [2 * (x * z - w * y), 2 * (y * z + w * x), 1 - 2 * (x * x + y * y)],
  ];
}

/** From SPZ's columns to the contents of the two textures. */
function unpack(buffer) {
  const data = new DataView(buffer), bytes = new Uint8Array(buffer);
  const count = data.getUint32(8, true), rest = 3 * ((bytes[12] + 1) ** 2 - 1);
  const [position, opacity, color, scale, rotation, harmonics] =
    [0, 9, 10, 13, 16, 20].map(before => 16 + before * count);
  const rows = Math.ceil(3 * count / TEXTURE_WIDTH), unit = 2 ** -bytes[13];
  const shapes = new Float32Array(4 * TEXTURE_WIDTH * rows), means = new Float32Array(3 * count);
  const colors = new Uint8Array(16 * TEXTURE_WIDTH * rows).fill(128);
  for (let i = 0; i < count; ++i) {
    const mean = [0, 1, 2].map(k => unit * (data.getInt32(position + 9 * i + 3 * k - 1, true) >> 8));
    const scales = [0, 1, 2].map(k => Math.exp(bytes[scale + 3 * i + k] / 16 - 10));
    const [x, y, z] = rotationOf(data.getUint32(rotation + 4 * i, true))
      .map(row => row.map((value, k) => value * scales[k]));
    means.set(mean, 3 * i);
    shapes.set([mean[0], mean[1], mean[2], bytes[opacity + i] / 255,
                dot(x, x), dot(x, y), dot(x, z), 0, dot(y, y), dot(y, z), dot(z, z)], 12 * i);
    for (let k = 0; k < 3; ++k) colors[48 * i + k] = bytes[color + 3 * i + k];
    for (let k = 0; k < rest; ++k) colors[48 * i + 3 + k] = bytes[harmonics + rest * i + k];
  }
  const antialiased = bytes[14] & 1;
  return { count, rows, means, shapes, colors: new Uint32Array(colors.buffer), antialiased };
}

/** The body of a worker. Given the means and then any direction, it orders them from far to near. */
function sortingWorker() {
  let means;
  onmessage = ({ data }) => {
    if (data.means) return void (means = data.means);
    const count = means.length / 3, [x, y, z] = data.forward;
    const nearness = new Float32Array(count), keys = new Uint32Array(nearness.buffer);
    let order = new Uint32Array(count), spare = new Uint32Array(count);
    for (let i = 0; i < count; ++i) {
      nearness[i] = -(x * means[3 * i] + y * means[3 * i + 1] + z * means[3 * i + 2]);
      keys[i] ^= keys[i] >> 31 | 1 << 31;  // Now the bits sort as the numbers do.
      order[i] = i;
    }
    for (const shift of [0, 16]) {  // A radix sort of two digits.
      const starts = new Uint32Array(65537);
      for (let i = 0; i < count; ++i) ++starts[(keys[i] >>> shift & 65535) + 1];
      for (let digit = 1; digit < 65536; ++digit) starts[digit] += starts[digit - 1];
      for (let i = 0; i < count; ++i) spare[starts[keys[order[i]] >>> shift & 65535]++] = order[i];
      [order, spare] = [spare, order];
    }
    postMessage(order, [order.buffer]);
  };
}

/** A camera that circles its target with the horizon level. Angles are in radians. */
class Orbit {
  constructor(home) {
    this.home = home;
    this.reset();
  }
  reset() {
    Object.assign(this, this.home);
  }
  /** Right, down and forward. */
  get axes() {
    const [sin, cos] = [Math.sin(this.azimuth), Math.cos(this.azimuth)];
    const [rise, run] = [Math.sin(this.elevation), Math.cos(this.elevation)];
    return [[cos, 0, -sin], [rise * sin, -run, rise * cos], [-run * sin, -rise, -run * cos]];
  }
  get eye() {
    return along(this.target, this.axes[2], -this.distance);
  }
  turn(right, down) {
    this.azimuth -= right;
    this.elevation = Math.max(-Math.PI / 2, Math.min(Math.PI / 2, this.elevation + down));
  }
  /** By multiples of the distance, along the camera's axes. */
  move(...steps) {
    this.axes.forEach((axis, i) => (this.target = along(this.target, axis, steps[i] * this.distance)));
  }
  zoom(factor) {
    this.distance = Math.max(1e-2, Math.min(1e3, this.distance * factor));
  }
}

/** Moves the camera by mouse, touch and keys. Gives a function that flies on for so many seconds. */
function steer(canvas, orbit, changed) {
  const FLIGHT = { KeyD: [1, 0, 0], KeyA: [-1, 0, 0], KeyQ: [0, 1, 0], KeyE: [0, -1, 0],
                   KeyW: [0, 0, 1], KeyS: [0, 0, -1] };
  const pointers = new Map(), held = new Set();
  const spread = () => {
    const [a, b] = pointers.values();
    return Math.max(1, Math.hypot(a.x - b.x, a.y - b.y));
  };
  const on = (target, type, act) => target.addEventListener(type, event => {
    if (act(event) !== false) changed();
  }, { passive: false });

  on(canvas, "pointerdown", event => {
    canvas.setPointerCapture(event.pointerId);
    pointers.set(event.pointerId, event);
  });
  on(canvas, "pointermove", event => {
    const last = pointers.get(event.pointerId), pinching = pointers.size > 1;
    if (!last) return false;
    const side = Math.min(innerWidth, innerHeight), before = pinching && spread();
    const [right, down] = [(event.x - last.x) / side, (event.y - last.y) / side];
    pointers.set(event.pointerId, event);
    if (pinching) orbit.zoom(before / spread());
    if (pinching || event.shiftKey || event.buttons & 6) {
      const reach = -2 * orbit.tangent / pointers.size;
      orbit.move(reach * right, reach * down, 0);
    } else {
      orbit.turn(3 * right, 3 * down);
    }
  });
  on(canvas, "lostpointercapture", event => pointers.delete(event.pointerId));
  on(canvas, "wheel", event => {
    event.preventDefault();
    orbit.zoom(Math.exp(event.deltaY * (event.deltaMode ? 0.03 : 0.001)));
  });
  on(canvas, "dblclick", () => orbit.reset());
  on(canvas, "contextmenu", event => event.preventDefault());
  on(window, "keydown", event =>
    event.code in FLIGHT && !event.ctrlKey && !event.metaKey && held.add(event.code));
  on(window, "keyup", event => held.delete(event.code));
  on(window, "blur", () => held.clear() ?? false);

  return seconds => {
    for (const key of held) orbit.move(...FLIGHT[key].map(step => step * seconds));
    return held.size > 0;
  };
}

class Renderer {
  constructor(canvas, scene, background) {
    const gl = this.gl = canvas.getContext("webgl2", { alpha: false, antialias: false, depth: false });
    if (!gl) throw new Error("this browser has no WebGL 2");
    if (scene.rows > gl.getParameter(gl.MAX_TEXTURE_SIZE)) throw new Error("it is too large for this device");
    const program = gl.createProgram();
    for (const [type, source] of [[gl.VERTEX_SHADER, VERTEX_SHADER], [gl.FRAGMENT_SHADER, FRAGMENT_SHADER]]) {
      const shader = gl.createShader(type);
      gl.shaderSource(shader, source);
      gl.compileShader(shader);
      if (!gl.getShaderParameter(shader, gl.COMPILE_STATUS)) throw new Error(gl.getShaderInfoLog(shader));
      gl.attachShader(program, shader);
    }
    gl.linkProgram(program);
    if (!gl.getProgramParameter(program, gl.LINK_STATUS)) throw new Error(gl.getProgramInfoLog(program));
    gl.useProgram(program);
    this.uniform = name => gl.getUniformLocation(program, name);

    const textures = { shapes: [gl.RGBA32F, gl.RGBA, gl.FLOAT], colors: [gl.RGBA32UI, gl.RGBA_INTEGER, gl.UNSIGNED_INT] };
    Object.entries(textures).forEach(([name, [stored, format, type]], unit) => {
      gl.activeTexture(gl.TEXTURE0 + unit);
      gl.bindTexture(gl.TEXTURE_2D, gl.createTexture());
      gl.texImage2D(gl.TEXTURE_2D, 0, stored, TEXTURE_WIDTH, scene.rows, 0, format, type, scene[name]);
      gl.texParameteri(gl.TEXTURE_2D, gl.TEXTURE_MIN_FILTER, gl.NEAREST);
      gl.texParameteri(gl.TEXTURE_2D, gl.TEXTURE_MAG_FILTER, gl.NEAREST);
      gl.uniform1i(this.uniform(name), unit);
    });
    gl.uniform1i(this.uniform("antialiased"), scene.antialiased);

    const splat = gl.getAttribLocation(program, "splat");
    gl.bindBuffer(gl.ARRAY_BUFFER, gl.createBuffer());
    gl.enableVertexAttribArray(splat);
    gl.vertexAttribIPointer(splat, 1, gl.UNSIGNED_INT, 0, 0);
    gl.vertexAttribDivisor(splat, 1);
    gl.enable(gl.BLEND);
    gl.blendFunc(gl.ONE, gl.ONE_MINUS_SRC_ALPHA);
    gl.clearColor(background, background, background, 1);
    this.count = 0;
  }

  reorder(order) {
    this.gl.bufferData(this.gl.ARRAY_BUFFER, order, this.gl.DYNAMIC_DRAW);
    this.count = order.length;
  }

  draw(orbit) {
    const { gl } = this, { canvas } = gl, density = Math.min(devicePixelRatio, 2);
    const [width, height] = [innerWidth, innerHeight].map(side => Math.round(side * density));
    if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
    gl.viewport(0, 0, width, height);
    gl.uniformMatrix3fv(this.uniform("toCamera"), true, orbit.axes.flat());
    gl.uniform3fv(this.uniform("eye"), orbit.eye);
    gl.uniform2f(this.uniform("size"), width, height);
    gl.uniform1f(this.uniform("focal"), Math.min(width, height) / 2 / orbit.tangent);
    gl.clear(gl.COLOR_BUFFER_BIT);
    gl.drawArraysInstanced(gl.TRIANGLE_STRIP, 0, 4, this.count);
  }
}

async function main(canvas, status) {
  const { background, ...home } = JSON.parse(document.getElementById("settings").textContent);
  const scene = unpack(await inflate(document.getElementById("splats").textContent));
  const renderer = new Renderer(canvas, scene, background), orbit = new Orbit(home);
  const sorter = new Worker(URL.createObjectURL(new Blob([`(${sortingWorker})()`], { type: "text/javascript" })));
  sorter.postMessage({ means: scene.means }, [scene.means.buffer]);

  // A frame is drawn only when something has changed, with the latest order that there is.
  let scheduled = false, sorting = false, sortedFor, lastTime;
  function schedule() {
    canvas.ariaBusy = "true";
    if (!scheduled) requestAnimationFrame(frame);
    scheduled = true;
  }
  function frame(time) {
    const flying = fly(Math.min((time - (lastTime ?? time)) / 1000, 0.1)), forward = orbit.axes[2];
    [scheduled, lastTime] = [false, flying ? time : undefined];
    if (!sorting && `${forward}` !== sortedFor) {
      [sorting, sortedFor] = [true, `${forward}`];
      sorter.postMessage({ forward });
    }
    renderer.draw(orbit);
    canvas.ariaBusy = `${sorting}`;
    if (flying) schedule();
  }
  const fly = steer(canvas, orbit, () => {
    status.hidden = true;
    schedule();
  });
  sorter.onmessage = ({ data }) => {
    renderer.reorder(data);
    sorting = false;
    schedule();
  };
  addEventListener("resize", schedule);
  canvas.addEventListener("webglcontextlost", () => fail(status, "the graphics were reset; reload the page"));
  status.textContent = HELP;
  schedule();
}

function fail(status, cause) {
  Object.assign(status, { hidden: false, textContent: `The scene cannot be shown: ${cause}.` });
}

const [canvas, note] = document.querySelectorAll("canvas, p");
main(canvas, note).catch(error => {
  fail(note, error.message);
  throw error;
});

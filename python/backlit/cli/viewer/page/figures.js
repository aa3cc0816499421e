// The numbers at the top of the panel, and the course of a running fit.

const count = number => number.toLocaleString("en");
const NOUNS = { mesh: "triangles", volumes: "boxes of voxels", gaussians: "Gaussians" };

export function showFigures(ui, { kind, primitives, step, steps, seconds, losses, psnr, ssim }) {
  const lines = [
    kind && `${count(primitives)} ${NOUNS[kind] ?? kind}`,
    steps && `step ${count(step)} of ${count(steps)}, ${Math.round(seconds)} s`,
    losses?.length && `loss ${losses.at(-1).toPrecision(3)}`,
    psnr && `${psnr.toFixed(2)} dB, SSIM ${ssim.toFixed(3)}`,
  ];
  ui.figures.textContent = lines.filter(Boolean).join("\n");
  ui.fit.hidden = !steps;
  if (!steps) return;

  ui.steps.value = step / steps;
  const logs = losses.map(loss => Math.log(Math.max(loss, 1e-12)));
  const top = Math.max(...logs), range = top - Math.min(...logs) || 1;
  const points = logs.map((log, i) => [(i + 1) / logs.length * step / steps, (top - log) / range]);
  ui.losses.setAttribute("points", points.join(" "));
}

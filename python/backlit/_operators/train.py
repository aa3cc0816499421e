"""The loss of a fit."""

from backlit._operators import A, FrontEnd


class TrainFunctions(FrontEnd[A]):
    def photometric_loss(
        self,
        color: A,
        target: A,
        *,
        opacity: A | None = None,
        target_opacity: A | None = None,
        background: A | None = None,
        mask: A | None = None,
        gains: A | None = None,
        ssim_weight: float = 0.2,
    ) -> A:
        """(1 - ssim_weight) L1 + ssim_weight (1 - SSIM) between renders and photos, as one number.

        Both are means: over the pixels, and over every 11 x 11 Gaussian window that fits. Only
        `color`, `opacity` and `gains` get gradients.

        Args:
            color: [N, H, W, C], premultiplied, from 0 to 1.
            target: The photos, likewise.
            opacity: [N, H, W]. None is 1.
            target_opacity: The photos' alpha, likewise.
            background: [N, C], to put behind both.
            mask: [N, H, W]. It multiplies both pictures, so 0 leaves a pixel out.
            gains: [N, C] factors on `color`: each photo's exposure and white balance.
        """
        inputs = {
            "color": color,
            "target": target,
            "opacity": opacity,
            "target_opacity": target_opacity,
            "background": background,
            "mask": mask,
            "gains": gains,
        }
        return self.apply("photometric_loss", inputs, {"ssim_weight": float(ssim_weight)})["loss"]

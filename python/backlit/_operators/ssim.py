"""Structural similarity in every window of two batches of pictures."""

from backlit._operators import Arrays, Operator, Options, Spec

_WIDEST_WINDOW = 11


def _windows(inputs: Arrays, options: Options) -> dict[str, Spec]:
    shape, dtype = inputs["image"].shape, inputs["image"].dtype
    side = min(_WIDEST_WINDOW, shape[1], shape[2])
    windows = (shape[0], shape[1] - side + 1, shape[2] - side + 1, shape[3])
    outputs = {"similarity": Spec(windows, dtype)}
    if options["differentiating"]:
        outputs["slopes"] = Spec((*windows, 4), dtype)
    return outputs


SSIM = Operator("ssim", _windows, ("image", "reference", "similarity"), saved=("slopes",))

"""Fits the coefficients of src/mesh/materials/brdf.h with SciPy, and prints their errors too."""

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]


def albedo(cosine: float, alpha: float, side: int = 128) -> tuple[float, float]:
    """GGX's directional albedo, whole and with Schlick's weight, over its visible normals."""
    u, v = np.meshgrid(*[(np.arange(side) + 0.5) / side] * 2)
    view = np.array([np.sqrt(1 - cosine**2), 0, cosine])
    stretch = np.array([alpha, alpha, 1])
    stretched = view * stretch / np.linalg.norm(view * stretch)
    z = (1 - v) * (1 + stretched[2]) - stretched[2]
    ring = np.sqrt(1 - z**2)
    half = (
        np.stack([ring * np.cos(np.pi * u), ring * np.sin(np.pi * u), z], -1) + stretched
    ) * stretch
    half /= np.linalg.norm(half, axis=-1, keepdims=True)
    light = (2 * (half @ view) * half[..., 2] - cosine).clip(min=0)
    of_view, of_light = (np.sqrt(alpha**2 + (1 - alpha**2) * c**2) for c in (cosine, light))
    weight = light * (cosine + of_view) / (light * of_view + cosine * of_light)
    return weight.mean(), (weight * (1 - half @ view) ** 5).mean()


def main() -> None:
    from scipy.optimize import least_squares

    cosines, roughnesses = np.meshgrid(np.linspace(0.02, 1, 40), np.linspace(0.01, 1, 40))
    x, y = cosines.ravel(), roughnesses.ravel() ** 2
    terms = np.stack([x**i * y**j for i in range(4) for j in range(3)], -1)
    for target in np.array([albedo(*each) for each in zip(x, y, strict=True)]).T:

        def errors(c: Array, target: Array = target) -> Array:
            # Squares keep the denominator positive.
            return (terms @ c[:12]) / (terms @ c[12:] ** 2) - target

        def residuals(c: Array) -> Array:
            return np.append(errors(c) * (0.3 + x), [c[12:] @ c[12:] - 10, *(1e-4 * c)])

        starts = np.random.default_rng(0).random((8, 24))
        best = min((least_squares(residuals, c) for c in starts), key=lambda fit: fit.cost).x
        for row in (best[:12], best[12:] ** 2):
            print("{" + ", ".join(f"{c:.6f}".rstrip("0").rstrip(".") for c in row) + "},")
        print(
            f"// mean error {abs(errors(best)).mean():.4f}, greatest {abs(errors(best)).max():.4f}"
        )


if __name__ == "__main__":
    main()

"""Recovers a triangle's corners and colours from a picture of it, with JAX and optax."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax

import backlit.jax as bl


class Triangle(NamedTuple):
    corners: jax.Array  # [3, 2], from -1 to 1 across the picture
    colors: jax.Array  # [3, 3]


def render(triangle: Triangle) -> jax.Array:
    positions = jnp.concatenate([triangle.corners, jnp.zeros((3, 1)), jnp.ones((3, 1))], axis=1)
    indices = jnp.array([[0, 1, 2]])
    raster = bl.rasterize(positions, indices, (64, 64))
    color = bl.interpolate(triangle.colors, raster, indices)
    return bl.antialias(color, raster, positions, indices)


def fit(steps: int = 300) -> list[float]:
    """The loss at each step."""
    target = render(Triangle(jnp.array([[-0.8, -0.7], [0.7, -0.4], [0.1, 0.8]]), jnp.eye(3)))
    optimizer = optax.adam(optax.cosine_decay_schedule(0.02, steps))

    @jax.jit
    def step(triangle: Triangle, state: Any) -> tuple[Triangle, Any, jax.Array]:
        loss, gradients = jax.value_and_grad(lambda t: ((render(t) - target) ** 2).mean())(triangle)
        updates, state = optimizer.update(gradients, state)
        return optax.apply_updates(triangle, updates), state, loss

    triangle = Triangle(jnp.array([[-0.3, -0.4], [0.4, -0.3], [-0.1, 0.3]]), jnp.ones((3, 3)) / 3)
    state = optimizer.init(triangle)
    losses = []
    for _ in range(steps):
        triangle, state, loss = step(triangle, state)
        losses.append(float(loss))
    return losses


if __name__ == "__main__":
    first, *_, last = fit()
    print(f"loss: {first:.2g} at first, {last:.2g} at the end")

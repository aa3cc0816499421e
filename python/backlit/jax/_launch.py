"""Runs the core's entry points as XLA custom calls, on XLA's buffers, streams and allocator."""

import os
import shlex
from collections.abc import Mapping
from functools import cache
from typing import Any, NoReturn

import jax
import numpy as np
from jax import Array

from backlit import _core
from backlit._operators import Names, Operator, Options

if not _core.xla_handlers():
    raise ImportError(
        "backlit was built where jaxlib was not installed, so it has no JAX front end; "
        "reinstall it now that jaxlib is there"
    )

_DETERMINISTIC_FLAGS = ("--xla_gpu_deterministic_ops", "--xla_gpu_exclude_nondeterministic_ops")


def forward(
    operator: Operator, inputs: Mapping[str, Array], options: dict[str, Any], outputs: Names
) -> dict[str, Array]:
    operator.check(inputs, options, outputs)
    specs = operator.output_specs(inputs, options, outputs)
    results = {name: jax.ShapeDtypeStruct(*spec) for name, spec in specs.items()}
    return _run(operator, operator.name, inputs, results, options)


def backward(
    operator: Operator, arrays: Mapping[str, Array], options: Options, wanted: list[str]
) -> list[Array]:
    gradients = {
        f"grad_{name}": jax.ShapeDtypeStruct(arrays[name].shape, arrays[name].dtype)
        for name in wanted
    }
    return list(_run(operator, f"{operator.name}_backward", arrays, gradients, options).values())


def tangent(
    operator: Operator,
    arrays: Mapping[str, Array],
    tangents: Mapping[str, Array],
    options: dict[str, Any],
    wanted: list[str],
) -> list[Array]:
    specs = operator.output_specs(arrays, options, tuple(wanted))
    results = {f"tangent_{name}": jax.ShapeDtypeStruct(*spec) for name, spec in specs.items()}
    inputs = {**arrays, **{f"tangent_{name}": each for name, each in tangents.items()}}
    return list(_run(operator, f"{operator.name}_tangent", inputs, results, options).values())


def _run(
    operator: Operator,
    entry_point: str,
    inputs: Mapping[str, Array],
    outputs: Mapping[str, jax.ShapeDtypeStruct],
    options: Options,
) -> dict[str, Array]:
    custom_call = jax.ffi.ffi_call(
        _target(entry_point), list(outputs.values()), vmap_method="sequential"
    )
    attributes = {
        "entry_point": entry_point,
        "names": "".join(f"{name} " for name in (*inputs, *outputs, *options)),
        "options": np.array([float(value) for value in options.values()]),
        "deterministic": _is_deterministic(),
    }

    @jax.custom_jvp
    def call(*arrays: Array) -> list[Array]:
        return list(custom_call(*arrays, **attributes))

    # First derivatives never get here: they go by a rule around this one.
    @call.defjvp
    def _(*_: Any) -> NoReturn:
        operator.refuse("second")

    return dict(zip(outputs, call(*inputs.values()), strict=True))


def _is_deterministic() -> bool:
    """XLA tells neither Python nor a custom call of these flags. The last of each counts."""
    flags = dict(flag.partition("=")[::2] for flag in shlex.split(os.environ.get("XLA_FLAGS", "")))
    return any(flags.get(name) in ("", "true", "True", "1") for name in _DETERMINISTIC_FLAGS)


@cache
def _target(entry_point: str) -> str:
    """Registers the handlers under a name that tells the entry points apart in a profile."""
    name = f"backlit_{entry_point}"
    for platform, handler in _core.xla_handlers().items():
        jax.ffi.register_ffi_target(name, handler, platform=platform)
    return name

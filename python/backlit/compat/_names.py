"""The import names that `install` takes over."""

#: A peer's module, and the drop-in whose `__all__` stands in for it.
PEER_MODULES = {
    # nvdiffrast
    "nvdiffrast.torch": "backlit.compat.nvdiffrast",
    "nvdiffrast.torch.ops": "backlit.compat.nvdiffrast",
    # Inria's rasterizer and its forks
    "diff_gaussian_rasterization": "backlit.compat.diff_gaussian_rasterization",
    # MVP
    "extensions.mvpraymarch.mvpraymarch": "backlit.compat.mvp",
    "extensions.utils.utils": "backlit.compat.mvp",
    "dva.mvp.extensions.mvpraymarch.mvpraymarch": "backlit.compat.mvp",
    "dva.mvp.extensions.utils.utils": "backlit.compat.mvp",
    "mvpraymarchlib": "backlit.compat.mvpraymarchlib",
    # EVER
    "ever.eval_sh": "backlit.compat.ever",
    "ever.splinetracers.fast_ellipsoid_splinetracer": "backlit.compat.ever",
}

#: A peer's package, and the drop-in that has the same modules.
PEER_PACKAGES = {"gsplat": "backlit.compat.gsplat"}

#: Distributions that are replaced whole, and the release that they answer to.
PEER_VERSIONS = {"nvdiffrast": "0.4.0", "gsplat": "1.5.3", "diff_gaussian_rasterization": "0.0.0"}

"""Physical shading."""

from backlit._operators import A, FrontEnd


class MaterialFunctions(FrontEnd[A]):
    def shade_surfaces(
        self,
        base_color: A,
        normals: A,
        positions: A,
        metallic: A,
        roughness: A,
        eyes: A,
        *,
        occlusion: A | None = None,
        emission: A | None = None,
        environment: A | None = None,
        prefiltered: A | None = None,
        lamps: A | None = None,
        lamp_colors: A | None = None,
        visibility: A | None = None,
    ) -> A:
        """The radiance [N, H, W, 3] that glTF's metallic-roughness surfaces send to the eyes.

        All colours are linear, and every array gets a gradient. Eyes and lamps are homogeneous:
        (x, y, z, 1) is a point, and (x, y, z, 0) the direction towards one that is infinitely far.

        Args:
            base_color: [N, H, W, 3].
            normals: [N, H, W, 3], of any length. A pixel whose normal is zero is black.
            positions: [N, H, W, 3], in the world.
            metallic: [N, H, W], from 0 to 1. So is `roughness`, whose square is GGX's α.
            eyes: [N, 4].
            occlusion: [N, H, W], a factor on the environment's light.
            emission: [N, H, W, 3], added to the result.
            environment: [He, We, 3], equirectangular radiance, whose top is +y and middle -z.
            prefiltered: [K + 1, Hp, Wp, 3], as `backlit.scene.prefilter_environment` makes it: the
                environment at the roughnesses 1 / K to 1, and then its irradiance over π.
            lamps: [L, 4].
            lamp_colors: [L, 3]: the irradiance that each gives, at distance 1 if it is a point.
            visibility: [N, H, W, L], a factor on each lamp.
        """
        inputs = {
            "base_color": base_color,
            "normals": normals,
            "positions": positions,
            "metallic": metallic,
            "roughness": roughness,
            "occlusion": occlusion,
            "emission": emission,
            "eyes": eyes,
            "environment": environment,
            "prefiltered": prefiltered,
            "lamps": lamps,
            "lamp_colors": lamp_colors,
            "visibility": visibility,
        }
        return self.apply("shade_surfaces", inputs, {})["radiance"]

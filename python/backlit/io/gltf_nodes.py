"""glTF's tree of nodes: which meshes a scene shows, and where each of their vertices rests."""

from functools import cache
from itertools import count, takewhile
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from backlit.io.arrays import rotation_matrices
from backlit.io.fields import Fields
from backlit.io.gltf_document import Document

Matrix = NDArray[np.float64]


class Use(NamedTuple):
    """A node that shows a mesh."""

    mesh: int
    node: Fields
    #: [4, 4], from the node to the world.
    matrix: Matrix

    @property
    def instancing(self) -> Fields:
        """The accessors that place the copies of the mesh, if there are several."""
        return self.node.object("extensions").object("EXT_mesh_gpu_instancing").object("attributes")


class Nodes:
    """`root` [4, 4] is a parent above all that the file has."""

    def __init__(self, document: Document, root: Matrix) -> None:
        self._document, self._root = document, root
        self._skin, self._forest = cache(self._read_skin), cache(self._place_all)

    def uses(self) -> list[Use]:
        """Those of the default scene. Without a scene, all that there are."""
        document = self._document
        if document.length("scenes"):
            scene = document.item("scenes", document.integer("scene", 0))
            matrices = self._place(scene.integers("nodes"))
        elif document.length("nodes"):
            matrices = self._forest()
        else:
            return [Use(i, Fields({}), self._root) for i in range(document.length("meshes"))]
        nodes = ((document.item("nodes", index), matrix) for index, matrix in matrices.items())
        return [Use(node.integer("mesh"), node, matrix) for node, matrix in nodes if "mesh" in node]

    def copies(self, use: Use) -> int:
        names = [name for name in ("TRANSLATION", "ROTATION", "SCALE") if name in use.instancing]
        return self._document.count(use.instancing.integer(names[0])) if names else 1

    def matrices(self, use: Use, primitive: Fields) -> Matrix:
        """To the world, for each copy of a primitive and each vertex: [I, V or 1, 4, 4]."""
        attributes = primitive.object("attributes")
        if "skin" in use.node and "JOINTS_0" in attributes:  # Its own node then has no effect.
            return self._skinning(self._skin(use.node.integer("skin")), attributes)[None]
        copies = self.copies(use)

        def attribute(name: str, *default: float) -> NDArray[np.float64]:
            if name not in use.instancing:
                return np.tile(default, (copies, 1))
            return self._document.attribute(use.instancing, name, copies, f"VEC{len(default)}")

        shifts, scales = attribute("TRANSLATION", 0, 0, 0), attribute("SCALE", 1, 1, 1)
        return (use.matrix @ _composed(shifts, attribute("ROTATION", 0, 0, 0, 1), scales))[:, None]

    def _place(self, roots: list[int]) -> dict[int, Matrix]:
        matrices: dict[int, Matrix] = {}
        queue = [(index, self._root) for index in roots]
        for index, parent in queue:
            if index in matrices:
                raise ValueError(f"reaches node {index} twice: its nodes are not a tree")
            node = self._document.item("nodes", index)
            matrices[index] = parent @ _local_transform(node)
            queue += [(child, matrices[index]) for child in node.integers("children")]
        return matrices

    def _place_all(self) -> dict[int, Matrix]:
        nodes = self._document.items("nodes")
        children = {child for node in nodes for child in node.integers("children")}
        return self._place([index for index in range(len(nodes)) if index not in children])

    def _read_skin(self, index: int) -> Matrix:
        """[J, 4, 4], from the pose in which a mesh was bound to that in which its joints rest."""
        skin = self._document.item("skins", index)
        joints, placed = skin.integers("joints"), self._forest()
        if not joints or not set(joints) <= placed.keys():
            raise ValueError("has a skin whose joints are not among its nodes")
        matrices = np.stack([placed[joint] for joint in joints])
        if "inverseBindMatrices" not in skin:
            return matrices
        inverses = self._document.reals(skin.integer("inverseBindMatrices"), "MAT4")
        if len(inverses) < len(joints):
            raise ValueError(f"has a skin of {len(joints)} joints and {len(inverses)} matrices")
        return np.asarray(matrices @ inverses[: len(joints)].reshape(-1, 4, 4).swapaxes(1, 2))

    def _skinning(self, skin: Matrix, attributes: Fields) -> Matrix:
        """[V, 4, 4]. Rounded weights need not add up to 1, so they are normalised."""
        vertices = self._document.count(attributes.integer("POSITION"))
        sums, totals = np.zeros((vertices, 4, 4)), np.zeros(vertices)
        for i in takewhile(lambda i: f"JOINTS_{i}" in attributes, count()):
            joints, weights = (
                self._document.attribute(attributes, f"{name}_{i}", vertices, "VEC4")
                for name in ("JOINTS", "WEIGHTS")
            )
            joints = np.where(weights != 0, joints, 0)
            if not ((joints >= 0) & (joints < len(skin))).all():
                raise ValueError(
                    f"has a vertex bound to a joint beyond the {len(skin)} of its skin"
                )
            for joint, weight in zip(joints.T.astype(np.int64), weights.T, strict=True):
                sums += weight[:, None, None] * skin[joint]
                totals += weight
        return np.where(totals[:, None, None] != 0, sums / totals[:, None, None], skin[0])


def _local_transform(node: Fields) -> Matrix:
    if "matrix" in node:
        matrix = node.array("matrix", (16,)).reshape(4, 4).T
        if not np.allclose(matrix[3], [0, 0, 0, 1], atol=1e-4):
            raise ValueError("has a node whose `matrix` is not affine, or not stored by columns")
        return matrix
    return _composed(
        node.array("translation", (3,), default=(0, 0, 0)),
        node.array("rotation", (4,), default=(0, 0, 0, 1)),
        node.array("scale", (3,), default=(1, 1, 1)),
    )


def _composed(translations: NDArray[Any], rotations: NDArray[Any], scales: NDArray[Any]) -> Matrix:
    """[..., 4, 4]. glTF's quaternions are x, y, z, w."""
    matrices = np.zeros((*translations.shape[:-1], 4, 4))
    matrices[..., :3, :3] = rotation_matrices(np.roll(rotations, 1, -1)) * scales[..., None, :]
    matrices[..., :3, 3], matrices[..., 3, 3] = translations, 1
    return matrices

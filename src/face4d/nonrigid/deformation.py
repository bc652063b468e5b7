"""The linear deformation model: blendshapes, rigid motion and a per-vertex residual field.

The displacement of the control vertices is `B w + A u`. The columns of `B` are the blendshapes and
six small rigid motions, and `w` holds their weights. The residual field `u` holds what those cannot
represent. `A` is block diagonal, and scales `u` along each vertex normal. Thus a prior that is
isotropic in `u` lets a cheek bulge more freely than it slides, and the forehead less.
"""

from typing import NamedTuple

import numpy as np

from face4d.face_model.blendshapes import build_blendshapes, build_rigid_basis
from face4d.nonrigid.linalg import multiply_blocks, multiply_blocks_batched
from face4d.nonrigid.rest_shape import RestShape

RIGID_WEIGHTS = slice(-6, None)
"""The weights of the rigid basis, which follow those of the blendshapes."""
BROW_SLOPE_FRACTION = 0.1
"""The fraction of the vertical slope that a brow follows. Its ridge is largely a pad of soft
tissue, which moves with the skin."""
MIN_BASIS_DISPLACEMENT_MM = 1e-5
"""Smaller basis entries are set to 0, because subnormal numbers are slow on some processors."""


class Deformation(NamedTuple):
    """A point or a direction in the space of the unknowns, with the displacement that it causes."""

    unknowns: np.ndarray
    """The residual field and the weights, as `pack_unknowns` orders them."""
    displacement: np.ndarray
    """Shape (control_vertex, 3), in mm."""

    @property
    def residual_field(self) -> np.ndarray:
        """The field `u`, before its scaling along the normals, of shape (control_vertex, 3)."""
        return self.unknowns[: self.displacement.size].reshape(-1, 3)

    @property
    def weights(self) -> np.ndarray:
        """The weights `w` of the blendshapes and the rigid motions, of shape (basis,)."""
        return self.unknowns[self.displacement.size :]

    def add_scaled(self, scale: float, direction: Deformation) -> Deformation:
        """Add a multiple of another deformation.

        Parameters
        ----------
        scale
            The step length.
        direction
            A deformation of the same model.

        Returns
        -------
        Deformation
            A new deformation, `self + scale * direction`.
        """
        return Deformation(
            self.unknowns + scale * direction.unknowns,
            self.displacement + scale * direction.displacement,
        )


class DeformationModel:
    """The linear map from the unknowns to the displacement of one subject's control vertices.

    Parameters
    ----------
    rest_shape
        The subject's template.
    normal_scales
        Shape (control_vertex,): the factor by which `A` scales the residual field's normal part.

    Attributes
    ----------
    blendshape_names
        The names of the basis vectors, except the six rigid ones.
    basis
        `B` with shape (basis, 3, control_vertex), in mm: the layout for SIMD over vertices.
    flat_basis
        `B` with shape (basis, control_vertex * 3): the layout of a flattened displacement.
    residual_transform
        The symmetric blocks of `A`, of shape (control_vertex, 3, 3).
    zero
        The deformation of the neutral face.
    """

    def __init__(self, rest_shape: RestShape, normal_scales: np.ndarray) -> None:
        vertices, normals = rest_shape.control_vertices, rest_shape.normals
        blendshapes = build_blendshapes(vertices, rest_shape.bone_slope, BROW_SLOPE_FRACTION)
        self.blendshape_names = list(blendshapes)
        basis = np.array([*blendshapes.values(), *build_rigid_basis(vertices)], np.float32)
        basis[np.abs(basis) < MIN_BASIS_DISPLACEMENT_MM] = 0
        self.basis = basis.mT.copy()
        self.flat_basis = basis.reshape(len(basis), -1)
        projectors = normals[:, :, None] * normals[:, None]
        gains = normal_scales[:, None, None] - 1
        self.residual_transform = (np.eye(3) + gains * projectors).astype(np.float32)
        self.zero = self.evaluate_blendshapes(np.zeros(len(basis), np.float32))

    def evaluate_blendshapes(self, weights: np.ndarray) -> Deformation:
        """Evaluate the model without a residual field.

        Parameters
        ----------
        weights
            Shape (basis,).

        Returns
        -------
        Deformation
            The deformation whose displacement is `B w`.
        """
        displacement = (weights @ self.flat_basis).reshape(-1, 3)
        return Deformation(pack_unknowns(np.zeros_like(displacement), weights), displacement)

    def evaluate_unknowns(self, residual_field: np.ndarray, weights: np.ndarray) -> Deformation:
        """Evaluate the full model.

        Parameters
        ----------
        residual_field
            Shape (control_vertex, 3), in mm.
        weights
            Shape (basis,).

        Returns
        -------
        Deformation
            The deformation whose displacement is `B w + A u`.
        """
        displacement = (weights @ self.flat_basis).reshape(-1, 3)
        displacement = displacement + multiply_blocks(self.residual_transform, residual_field)
        return Deformation(pack_unknowns(residual_field, weights), displacement)

    def project_gradient(self, gradient: np.ndarray) -> np.ndarray:
        """Apply the transposed Jacobian of the model.

        Parameters
        ----------
        gradient
            A gradient with respect to the displacement, of shape (control_vertex, 3).

        Returns
        -------
        np.ndarray
            The gradient with respect to the unknowns, as `pack_unknowns` orders them.
        """
        return pack_unknowns(
            multiply_blocks(self.residual_transform, gradient), self.flat_basis @ gradient.ravel()
        )

    def project_hessian(self, hessian: np.ndarray) -> np.ndarray:
        """Project a block-diagonal Hessian `H` onto the weights.

        Parameters
        ----------
        hessian
            The blocks with respect to the displacement, of shape (control_vertex, 3, 3).

        Returns
        -------
        np.ndarray
            `B.T @ H @ B`, of shape (basis, basis).
        """
        flat_shape = len(self.basis), -1
        products = multiply_blocks_batched(hessian, self.basis)
        return self.basis.reshape(flat_shape) @ products.reshape(flat_shape).T


def pack_unknowns(residual_field: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Concatenate the two parts of the unknowns, or of a gradient with respect to them.

    Parameters
    ----------
    residual_field
        Shape (control_vertex, 3).
    weights
        Shape (basis,).

    Returns
    -------
    np.ndarray
        Shape (control_vertex * 3 + basis,), as float32.
    """
    return np.concatenate([residual_field.ravel(), weights], dtype=np.float32)

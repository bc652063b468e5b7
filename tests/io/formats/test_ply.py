"""Triangle strips, textures and irregular headers of PLY files."""

import numpy as np
import pytest
from support.mesh_files import (
    SQUARE_VERTICES,
    encode_ply,
    format_rows,
    render_gray_levels,
    write_and_read_mesh,
    write_gray_image,
)

XYZ_PROPERTIES = "property float x\nproperty float y\nproperty float z\n"


def test_parse_ply_triangulates_strips(tmp_path):
    header = "ply\nformat binary_little_endian 1.0\nelement vertex 4\n"
    header += "".join(f"property float {axis}\n" for axis in "xyz")
    header += "element tristrips 1\nproperty list int int vertex_indices\nend_header\n"
    strips = np.array([20_000, *[0, 1, 2, 3, -1] * 4000], "<i4")
    data = header.encode() + SQUARE_VERTICES.astype("<f4").tobytes() + strips.tobytes()
    mesh = write_and_read_mesh(tmp_path / "a.ply", data)
    assert mesh.triangles.tolist() == [[0, 1, 2], [1, 2, 3]] * 4000


@pytest.mark.parametrize(
    ("declarations", "faces"),
    [
        (
            "property list uchar float texcoord\nproperty int texnumber\n",
            "4 0 1 3 2 8 0 0 1 0 1 1 0 1 1\n3 1 4 3 6 0 0 1 0 0 1 0\n",
        ),
        (
            "element multi_texture_vertex 4\nproperty float u\nproperty float v\n"
            "element multi_texture_face 2\nproperty uchar tx\nproperty uint tn\n"
            "property list uchar int texture_vertex_indices\n",
            "4 0 1 3 2\n3 1 4 3\n0 0\n1 0\n1 1\n0 1\n0 1 3 0 1 3\n1 0 4 0 1 2 3\n",
        ),
    ],
)
def test_parse_ply_assigns_several_textures_to_polygons(declarations, faces, tmp_path):
    write_gray_image(tmp_path / "0.png", [[10, 20]])
    write_gray_image(tmp_path / "1.png", [[30, 40]])
    text = (
        "ply\nformat ascii 1.0\ncomment TextureFile 0.png\ncomment TextureFile 1.png\n"
        f"element vertex 5\n{XYZ_PROPERTIES}"
        f"element face 2\nproperty list uchar int vertex_indices\n{declarations}end_header\n"
        f"{format_rows(SQUARE_VERTICES)}2 0 0\n{faces}"
    )
    mesh = write_and_read_mesh(tmp_path / "a.ply", text.encode(), textured=True)
    assert render_gray_levels(mesh, [(x, 0.1) for x in (0.2, 0.7, 1.2, 1.7)]) == [30, 40, 10, 20]


def test_parse_ply_skips_header_line_without_keyword(tmp_path):
    data = encode_ply("ascii").replace(b"comment", b"Written by a scanner")
    assert len(write_and_read_mesh(tmp_path / "a.ply", data).triangles) == 5


def test_parse_ply_reads_16_bit_colors_of_cloud_with_unwritten_list(tmp_path):
    rows = [[x, y, 1, 65535, 51 * 257, 0] for x in range(20) for y in range(20)]
    text = f"ply\nformat ascii 1.0\nelement vertex 400\n{XYZ_PROPERTIES}"
    text += "".join(f"property ushort {name}\n" for name in ("red", "green", "blue"))
    text += "property list uchar int vertex_indices\nend_header\n" + format_rows(rows, "{} " * 6)
    mesh = write_and_read_mesh(tmp_path / "a.ply", text.encode(), textured=True)
    assert mesh.colors.tolist() == [[255, 51, 0]] * 400


def test_parse_ply_reads_artec_texture_from_top_row_of_numbered_image(tmp_path):
    """The second face has no row in `multi_texture_face`, and so is plain."""
    write_gray_image(tmp_path / "a_0.png", [[10], [20]])
    text = (
        f"ply\nformat ascii 1.0\nelement vertex 5\n{XYZ_PROPERTIES}"
        "element face 2\nproperty list uchar int vertex_indices\n"
        "element multi_texture_vertex 3\nproperty uchar tx\nproperty float u\nproperty float v\n"
        "element multi_texture_face 1\nproperty uchar tx\nproperty uint tn\n"
        "property list uchar int texture_vertex_indices\nend_header\n"
        f"{format_rows(SQUARE_VERTICES)}2 0 0\n3 1 4 3\n3 0 1 2\n"
        "0 0 0\n0 1 0\n0 0 1\n0 1 3 0 1 2\n"
    )
    mesh = write_and_read_mesh(tmp_path / "a.ply", text.encode(), textured=True)
    assert render_gray_levels(mesh, [(0.1, 0.25), (0.1, 0.75), (1.2, 0.1)]) == [10, 20, 128]

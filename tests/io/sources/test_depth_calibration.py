"""The formats, calibration and color registration of depth images."""

import json

import numpy as np
import OpenEXR
import pytest
import tifffile
import yaml
from PIL import Image, ImageOps
from scipy.spatial.transform import Rotation

import face4d
from face4d.dataset.discovery import find_sequences
from face4d.geometry.lens_distortion import LensDistortion
from face4d.io.sources.dispatch import open_source
from face4d.io.textures import read_texture_images

SIZE = {"width": 64, "height": 48}
PINHOLE = SIZE | {"fx": 100, "fy": 110, "cx": 31, "cy": 24}
MATRIX = [100, 0, 31, 0, 110, 24, 0, 0, 1]
COLOR_CAMERA = SIZE | {"fx": 80, "fy": 80, "cx": 32, "cy": 23}
WIDE_CAMERA = {"width": 160, "height": 90, "fx": 120, "fy": 120, "cx": 80, "cy": 45}
COEFFICIENTS = [-0.2, 0.05, 0.002, -0.001, 0.0]
DEPTH_MM = np.full((48, 64), 500, "u2")
ROTATION = Rotation.from_euler("xyz", [1, 2, 3], degrees=True).as_matrix()
TRANSLATION = np.array([0.02, 0.001, -0.002])
TRANSFORM = np.block([[ROTATION, TRANSLATION[:, None]], [np.eye(4)[3:]]])


def write_exr(path, **channels):
    OpenEXR.File({"type": OpenEXR.scanlineimage}, channels).write(str(path))


def write_recording(directory, calibration, suffix=".png", save_depth=None, color_size=None):
    """Write two frames of a plane at 500 mm, and the files in `calibration` by relative path."""
    for name in ("depth", "color"):
        (directory / name).mkdir()
    for number in range(2):
        path = directory / f"depth/{number}{suffix}"
        save_depth(path) if save_depth else Image.fromarray(DEPTH_MM).save(path)
        if color_size:
            Image.new("RGB", color_size).save(directory / f"color/{number}.jpg")
    for name, fields in calibration.items():
        dump = json.dumps if name.endswith(".json") else yaml.safe_dump
        (directory / name).write_text(fields if isinstance(fields, str) else dump(fields))
    return directory


def project_points(points, camera, distortion=None):
    rays = points[:, :2] / points[:, 2:]
    rays = distortion.distort_points(rays) if distortion else rays
    return rays * [camera["fx"], camera["fy"]] + [camera["cx"], camera["cy"]]


def assert_back_projected(directory, camera, distortion=None):
    """Assert that the vertices lie at 500 mm, on the rays of the pixels within the border."""
    vertices = face4d.open_recording(directory)[0].vertices
    np.testing.assert_allclose(vertices[:, 2], 500, rtol=1e-6)
    expected = np.dstack(np.meshgrid(np.arange(2, 62), np.arange(2, 46))).reshape(-1, 2)
    pixels = project_points(vertices, camera, distortion).round(2)
    np.testing.assert_array_equal(pixels[np.lexsort(pixels.T)], expected)


@pytest.mark.parametrize(
    ("suffix", "save_depth"),
    [
        (".tif", lambda path: Image.fromarray(DEPTH_MM).save(path, compression="tiff_lzw")),
        (".TIFF", lambda path: tifffile.imwrite(path, DEPTH_MM / 1000, byteorder=">")),
        (".tiff", lambda path: Image.fromarray(DEPTH_MM.astype("f4")).save(path)),
        (".npy", lambda path: np.save(path, DEPTH_MM[..., None])),
        (".npy", lambda path: np.save(path, np.asfortranarray(DEPTH_MM / 1000))),
        (".exr", lambda path: write_exr(path, R=(DEPTH_MM / 1000).astype("f2"))),
        (".exr", lambda path: write_exr(path, RGB=np.full((48, 64, 3), 0.5, "f4"))),
        (".exr", lambda path: write_exr(path, Y=np.ones((48, 64), "f4"), Z=DEPTH_MM.astype("f4"))),
    ],
)
def test_open_depth_images_reads_each_format(suffix, save_depth, tmp_path):
    write_recording(tmp_path, {"camera.json": PINHOLE}, suffix, save_depth)
    assert_back_projected(tmp_path, PINHOLE)


@pytest.mark.parametrize(
    ("suffix", "save_depth", "cause"),
    [
        (".tif", lambda path: tifffile.imwrite(path, np.stack([DEPTH_MM] * 2)), "several pages"),
        (".tif", lambda path: Image.new("RGB", (64, 48)).save(path), "not a 16-bit or float"),
        (".tif", lambda path: tifffile.imwrite(path, shape=(5000, 5000), dtype="u2"), "more than"),
        (".tif", lambda path: path.write_bytes(b"II*\0"), "not a valid TIFF"),
        (".exr", lambda path: path.write_bytes(b"text"), "not a valid OpenEXR"),
        (".exr", lambda path: write_exr(path, Z=np.zeros((4100, 4100), "f2")), "more than"),
        (".npy", lambda path: np.save(path, DEPTH_MM.astype(object)), "not a valid NumPy"),
        (".npy", lambda path: np.save(path, DEPTH_MM / 10), "neither meters nor millimeters"),
    ],
)
def test_open_depth_images_names_unusable_image(suffix, save_depth, cause, tmp_path):
    write_recording(tmp_path, {"camera.json": PINHOLE}, suffix, save_depth)
    with pytest.raises(face4d.DataError, match=cause):
        face4d.open_recording(tmp_path)


@pytest.mark.parametrize(
    ("name", "fields"),
    [
        ("a.json", {"fx": 100, "fy": 110, "cx": 31, "cy": 24}),
        ("a.json", SIZE | {"fx": 100, "fy": 110, "ppx": 31, "ppy": 24, "depth_scale": 0.001}),
        ("a.json", {"intrinsic": SIZE | {"intrinsic_matrix": MATRIX}, "extrinsic": [1] * 16}),
        ("a.yml", SIZE | {"k": MATRIX, "d": [], "distortion_model": ""}),
        ("a.json", {"width": 128, "height": 96, "K": [200, 0, 62.5, 0, 220, 48.5, 0, 0, 1]}),
        (
            "a.json",
            {"width": 99, "height": 99, "K": [100, 0, 41, 0, 110, 29, 0, 0, 1]}
            | {"roi": SIZE | {"x_offset": 10, "y_offset": 5}},
        ),
        ("a.json", PINHOLE | {"D": COEFFICIENTS, "rectified": True}),
        ("a.yaml", f"%YAML:1.0\n---\ncamera_matrix: !!opencv-matrix\n  data: {MATRIX}"),
    ],
)
def test_open_depth_images_reads_each_layout_of_intrinsics(name, fields, tmp_path):
    assert_back_projected(write_recording(tmp_path, {name: fields}), PINHOLE)


@pytest.mark.parametrize(
    ("name", "fields"),
    [
        ("a.json", SIZE | {"K": MATRIX, "D": COEFFICIENTS, "distortion_model": "plumb_bob"}),
        ("a.json", PINHOLE | {"coeffs": COEFFICIENTS, "model": "distortion.brown_conrady"}),
        ("a.json", PINHOLE | dict(zip(["k1", "k2", "p1", "p2", "k3"], COEFFICIENTS, strict=True))),
        (
            "depth/camera_info.yaml",
            {"image_width": 64, "image_height": 48, "camera_matrix": {"data": MATRIX}}
            | {"distortion_coefficients": {"data": COEFFICIENTS}},
        ),
    ],
)
def test_open_depth_images_corrects_lens_distortion(name, fields, tmp_path):
    write_recording(tmp_path, {name: fields})
    assert_back_projected(tmp_path, PINHOLE, LensDistortion(tuple(COEFFICIENTS)))


@pytest.mark.parametrize(
    ("calibration", "cause"),
    [
        ({"a.json": PINHOLE | {"distortion_model": "equidistant"}}, "model equidistant is not"),
        ({"a.json": PINHOLE | {"model": 5}}, "model kannala_brandt4 is not"),
        ({"a.json": PINHOLE | {"D": [0.1] * 12}}, "Thin prism"),
        ({"a.json": SIZE | {"K": [100, 0, 31, 3, 110, 24, 0, 0, 1]}}, "skew"),
        ({"a.json": {"fx": 100, "fy": 100, "cx": 50, "cy": 40}}, "add the width and height"),
        ({"a.json": {"fx": 100, "fy": 100}}, r"a\.json has no field 'cx'"),
        ({"a.json": '{"fx": 100,'}, r"a\.json cannot be parsed"),
        ({"a.json": PINHOLE | {"depth_scale": 0.1}}, "depth_scale must be"),
        ({"a.json": PINHOLE, "b.json": COLOR_CAMERA}, r"a\.json and b\.json contain different"),
        ({"depth.json": PINHOLE, "color.json": COLOR_CAMERA}, r"depth\.json and color\.json"),
        ({"depth.json": PINHOLE, "camera.json": COLOR_CAMERA}, r"depth\.json and camera\.json"),
        (
            {"a.json": PINHOLE | {"depth_scale": 1000}, "b.json": {"depth_scale": 5000}},
            r"1000 in a\.json and 5000 in b\.json",
        ),
    ],
)
def test_open_depth_images_names_unusable_calibration(calibration, cause, tmp_path):
    with pytest.raises(face4d.DataError, match=cause):
        face4d.open_recording(write_recording(tmp_path, calibration))


@pytest.mark.parametrize(
    ("calibration", "expected"),
    [
        ({"depth.json": PINHOLE, "color.json": COLOR_CAMERA | {"aligned": True}}, COLOR_CAMERA),
        ({"a.json": {"depth": PINHOLE, "color": COLOR_CAMERA, "aligned": False}}, PINHOLE),
        ({"depth.json": WIDE_CAMERA, "rgb.json": COLOR_CAMERA}, COLOR_CAMERA),
        ({"depth/info.yaml": PINHOLE, "color/info.yaml": WIDE_CAMERA}, PINHOLE),
    ],
)
def test_open_depth_images_selects_intrinsics_of_depth_images(calibration, expected, tmp_path):
    assert_back_projected(write_recording(tmp_path, calibration), expected)


@pytest.mark.parametrize(
    "extrinsics",
    [
        {"rig.json": {"depth_to_color": TRANSFORM.tolist()}},
        {"rig.json": {"color_to_depth": np.linalg.inv(TRANSFORM).ravel("F").tolist()}},
        {"rig.yaml": {"depth_to_color": {"R": ROTATION.tolist(), "T": TRANSLATION.tolist()}}},
        {
            "depth_to_color.json": {
                "rotation": ROTATION.ravel("F").tolist(),
                "translation": TRANSLATION.tolist(),
            }
        },
    ],
)
def test_open_depth_images_registers_color_from_calibration(extrinsics, tmp_path):
    cameras = {"depth.json": PINHOLE, "color.json": WIDE_CAMERA | {"D": COEFFICIENTS}}
    write_recording(tmp_path, cameras | extrinsics, color_size=(160, 90))
    mesh = face4d.open_recording(tmp_path)[0]
    points = mesh.vertices @ ROTATION.T + 1000 * TRANSLATION
    expected = project_points(points, WIDE_CAMERA, LensDistortion(tuple(COEFFICIENTS)))
    pixels = (mesh.texture.uv * [1, -1] + [0, 1]) * [160, 90] - 0.5
    np.testing.assert_allclose(pixels, expected, atol=1e-6)
    np.testing.assert_array_equal(mesh.texture.uv_indices, mesh.triangles)


@pytest.mark.parametrize(
    ("calibration", "cause"),
    [
        ({"camera.json": PINHOLE}, "160 by 90 pixels, and its camera 64 by 48"),
        ({"depth.json": PINHOLE, "color.json": WIDE_CAMERA}, "no extrinsics"),
    ],
)
def test_open_depth_images_omits_color_that_cannot_be_registered(calibration, cause, tmp_path):
    recording = face4d.open_recording(write_recording(tmp_path, calibration, color_size=(160, 90)))
    assert recording[0].texture is None
    with pytest.raises(face4d.DataError, match=cause):
        recording.frames[0].read(textured=True)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("shape", [(48, 64), (64, 48)])
def test_open_depth_images_orients_color_like_depth(orientation, shape, tmp_path):
    write_recording(tmp_path, {"camera.json": PINHOLE})
    exif = Image.Exif()
    exif[274] = orientation
    stored = np.random.default_rng(0).integers(256, size=(*shape, 3), dtype="u1")
    Image.fromarray(stored).save(path := tmp_path / "color/0.png", exif=exif)
    upright = np.asarray(ImageOps.exif_transpose(Image.open(path)))
    expected = [image for image in (upright, stored) if image.shape[:2] == DEPTH_MM.shape][:1]
    texture = face4d.open_recording(tmp_path)[0].texture
    np.testing.assert_array_equal(read_texture_images(texture, 64) if texture else [], expected)


def test_fingerprint_covers_every_calibration_file(tmp_path):
    write_recording(tmp_path, {"depth.json": PINHOLE, "color.json": WIDE_CAMERA})
    fingerprint = face4d.open_recording(tmp_path).fingerprint
    (tmp_path / "rig.json").write_text(json.dumps({"depth_to_color": TRANSFORM.tolist()}))
    assert face4d.open_recording(tmp_path).fingerprint != fingerprint


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("cam_K.txt", "# fx 0 cx\r\n100 0 31\r\n0 1.1e+02 24\r\n0 0 1\r\n"),
        ("camera_matrix.csv", "100.0, 0.0, 31.0\n0.0, 110.0, 24.0\n0.0, 0.0, 1.0"),
        ("intrinsic/intrinsic_depth.txt", "100 0 31 0\n0 110 24 0\n0 0 1 0\n0 0 0 1\n"),
        ("K.npy", ""),
    ],
)
def test_open_recording_reads_plain_intrinsic_matrix(name, text, tmp_path):
    (tmp_path / "intrinsic").mkdir()
    write_recording(tmp_path, {name: text, "notes.txt": "fx: none"})
    np.savetxt(tmp_path / "depth/0.pose.txt", TRANSFORM)
    if not text:
        np.save(tmp_path / name, np.reshape(MATRIX, (3, 3)))
    assert_back_projected(tmp_path, PINHOLE)


@pytest.mark.parametrize("key", ["dist", "distCoeffs", "dist_coeff", "distortion_parameters"])
def test_open_recording_reads_any_spelling_of_distortion(key, tmp_path):
    write_recording(tmp_path, {"camera.json": {"cameraMatrix": MATRIX, key: [COEFFICIENTS]}})
    assert_back_projected(tmp_path, PINHOLE, LensDistortion(tuple(COEFFICIENTS)))


def test_open_recording_refuses_distortion_in_unknown_field(tmp_path):
    write_recording(tmp_path, {"camera.json": PINHOLE | {"RadialDistortion": [0.1, 0.2]}})
    with pytest.raises(face4d.DataError, match="radialdistortion is not supported"):
        face4d.open_recording(tmp_path)


def test_find_sequences_reads_stacks_of_depth_and_color(tmp_path):
    (directory := tmp_path / "P1/smile").mkdir(parents=True)
    (tmp_path / "camera.json").write_text(json.dumps(PINHOLE))
    (tmp_path / "P1/scale.json").write_text(json.dumps({"depth_scale": 2000}))
    np.save(directory / "depth.npy", [DEPTH_MM, 2 * DEPTH_MM])
    np.save(directory / "confidence.npy", [DEPTH_MM, DEPTH_MM])
    images = np.random.default_rng(0).integers(256, size=(2, 48, 64, 3), dtype="u1")
    np.save(directory / "rgb.npy", images)
    [sequence] = find_sequences(tmp_path)
    assert (sequence.id, sequence.label) == ("P1/smile", "smile")
    first, second = open_source(sequence.source, sequence.source.list_files())
    np.testing.assert_allclose(first.vertices[:, 2], 250, rtol=1e-6)
    np.testing.assert_allclose(second.vertices[:, 2], 500, rtol=1e-6)
    np.testing.assert_array_equal(second.texture.images, images[1:])
    with pytest.raises(face4d.DataError, match="need the camera's intrinsics"):
        face4d.open_recording(directory / "depth.npy")

import shutil

import cv2
import numpy as np
import pytest
from helpers import run_job

from fundusbench.data.arrays import Part
from fundusbench.data.compressed import AT_ONCE, Archive, read_outputs, write_archives


def test_archives_give_back_every_pixel_in_order(tmp_path):
    random, count = np.random.default_rng(0), AT_ONCE + 3
    arrays = {"low": random.integers(0, 256, (count, 9, 7, 3), np.uint8)}
    arrays["mask"] = random.integers(0, 256, (count, 9, 7), np.uint8)
    for folder, threads in (("one", 1), ("two", 2)):
        entries = ({name: array[index] for name, array in arrays.items()} for index in range(count))
        write_archives(tmp_path / folder, count, entries, threads)
    for name, array in arrays.items():
        archive = Archive(tmp_path / "one", name)
        for read in (list(archive), archive[:], archive.unpacked()):
            np.testing.assert_array_equal(read, array, strict=True)
        np.testing.assert_array_equal(archive[-2], array[-2])
        assert not archive.unpacked().flags.writeable
        assert len({(tmp_path / each / f"{name}.zip").read_bytes() for each in ("one", "two")}) == 1
    shutil.unpack_archive(tmp_path / "one/low.zip", tmp_path)
    np.testing.assert_array_equal(cv2.imread(tmp_path / "11.webp")[..., ::-1], arrays["low"][11])


@pytest.mark.parametrize("given", [1, 3])
def test_a_wrong_number_of_entries_is_refused(given, tmp_path):
    with pytest.raises(ValueError, match="zip"):
        write_archives(tmp_path, 2, [{"low": np.zeros((4, 4, 3), np.uint8)}] * given, 1)


def test_a_method_gets_the_same_images_from_a_compressed_part(stages, tmp_path, monkeypatch):
    monkeypatch.chdir(stages["drive"].parents[4])  # the manifest names its photographs from there
    manifest = {"manifest": stages["drive"].with_name("manifest")}
    request = {"size": 64, "parts": {"test": {"part": "test", "degradation": {"code": "111"}}}}
    plain = run_job("degrade", tmp_path / "plain", manifest, **request)
    images = {"images": run_job("degrade", tmp_path / "small", manifest, **request, compressed=True)}
    identity = {"method": "identity", "settings": {}, "side": 64, "size": 64, "source": "low"}
    outputs = run_job("enhance", tmp_path / "outputs", images, **identity, compressed=True)
    np.testing.assert_array_equal(read_outputs(outputs, "test")[:], Part(plain / "test")["low"])

"""The quick ways through a large volume give what the plain ways give."""

import hashlib
import itertools

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from dcpseg.scripts.cohort.survey import array_digest
from dcpseg.scripts.labels import layout
from dcpseg.scripts.labels.runs import LabelRuns
from dcpseg.scripts.pipeline import resize as resizing
from dcpseg.scripts.pipeline.normalise import Normaliser
from dcpseg.scripts.pipeline.resize import resize, resize_channel, resize_label

SHAPES = st.tuples(*[st.integers(1, 9)] * 3)
SEEDS = st.integers(0, 1000)


def sizes(mask):
    return sorted(np.bincount(ndimage.label(mask, np.ones((3, 3, 3)))[0].ravel())[1:])


def sizes_by(pieces, runs):
    return sorted(size for size in np.bincount(pieces, runs.lengths) if size)


@given(SHAPES, SEEDS, st.sampled_from([0.05, 0.2, 0.6, 1.0]))
def test_runs_measure_what_the_voxels_do(shape, seed, filled):
    rng = np.random.default_rng(seed)
    label = (rng.choice([1, 2, 300], shape) * (rng.random(shape) < filled)).astype(np.uint16)
    found = LabelRuns.of(label)
    assert sizes_by(found.joint_pieces, found.runs) == sizes(label > 0)
    assert [value for value, _ in found.by_class()] == np.unique(label[label > 0]).tolist()
    for value, own in found.by_class():
        mask = label == value
        runs = found.runs[own]
        voxels = np.nonzero(mask)
        assert sizes_by(found.pieces[own], runs) == sizes(mask)
        assert runs.box.tolist() == [np.min(voxels, 1).tolist(), (np.max(voxels, 1) + 1).tolist()]
        np.testing.assert_array_equal(runs.spread(1000), voxels)
        assert mask[runs.spread(2)].all()
        for axis in range(3):
            assert found.faces[axis, own].sum() == np.diff(np.pad(mask, 1), axis=axis).sum()
            assert runs.counts(axis, shape[axis]).tolist() == np.bincount(voxels[axis], minlength=shape[axis]).tolist()


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_a_digest_is_that_of_the_voxels_in_any_layout(monkeypatch, order):
    monkeypatch.setattr(layout, "FEW_VOXELS", 0)
    volume = np.arange(4 * 5 * 6, dtype=">i2").reshape(4, 5, 6).transpose(order)[None, ::-1]
    stored_form = repr(volume.shape).encode() + volume.astype(np.float32).tobytes()
    assert array_digest(volume) == hashlib.sha256(stored_form).hexdigest()[:32]


@pytest.mark.parametrize("dtype", ["<i2", ">i2", "<f2", "<f8"])
def test_a_channel_is_resampled_in_chunks_as_it_would_be_whole(monkeypatch, dtype):
    monkeypatch.setattr(resizing, "CHUNK_VOXELS", 700)
    channel = np.random.default_rng(0).integers(-1000, 1000, (21, 30, 9)).astype(dtype, order="F")
    normalise = Normaliser.of(channel, (), "ct", [-160, 240], clip=False)
    expected = resize(torch.from_numpy(normalise(channel)), (8, 7, 13))
    np.testing.assert_allclose(resize_channel(channel, (8, 7, 13), normalise), expected, atol=1e-5)


@given(SHAPES, SHAPES, SEEDS)
def test_each_resampled_voxel_has_the_class_that_covers_most_of_it(old, new, seed):
    rng = np.random.default_rng(seed)
    indices = np.zeros(np.multiply(old, 2), np.uint8)
    for index in (1, 2, 4):
        indices[*(slice(*sorted(rng.integers(n + 1, size=2))) for n in indices.shape)] = index
    covers = torch.stack([resize(torch.from_numpy(indices == index).float(), new) for index in range(5)])
    chosen = covers.gather(0, resize_label(indices, new)[None].long())[0]
    np.testing.assert_allclose(chosen, covers.amax(0), atol=2e-4)

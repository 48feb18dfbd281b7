import pickle

import numpy as np
import pytest

import lexten as lx
from lexten.decompose import models
from tests.oracle import assert_same, random_pair

SHAPE = (5, 4, 6)


@pytest.fixture(params=[lx.cp, lx.tucker])
def model(request):
    return request.param(random_pair(np.random.default_rng(0), SHAPE)[0], 3, seed=0, max_iter=2)


def test_tensorly_reads_a_model(model):
    tl = pytest.importorskip("tensorly")
    to_tensor = tl.cp_to_tensor if isinstance(model, lx.CPModel) else tl.tucker_to_tensor
    assert_same(model.todense(), to_tensor(model), atol=1e-12)


def test_values_at_coordinates(model, monkeypatch):
    monkeypatch.setattr(models, "PIECE_ITEMS", 40)
    coords = np.random.default_rng(1).integers(0, 4, (3, 50), np.uint64)
    assert_same(model.at(coords), model.todense()[tuple(coords)], atol=1e-12)
    assert_same(model.at(np.empty((3, 0), int)), np.empty(0))
    with pytest.raises(IndexError, match="coordinate 4 of dimension 1"):
        model.at([[0], [4], [0]])
    with pytest.raises(ValueError, match=r"pass coords\.T"):
        model.at(coords.T)


def test_a_model_pickles_and_describes_itself(model):
    assert repr(pickle.loads(pickle.dumps(model))) == repr(model)
    assert "shape=(5, 4, 6)" in repr(model) and model[1] is model.factors


def test_a_dense_form_that_cannot_fit_is_refused():
    huge = lx.CPModel(np.ones(1), [np.ones((10**5, 1))] * 3, (0.0,), False)
    with pytest.raises(MemoryError, match=r"\.at\(coords\)"):
        huge.todense()

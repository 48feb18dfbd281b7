"""Input that must not be read wrongly, and buffers that must stay the tensor's own."""

import numpy as np
import pytest

import lexten as lx
from tests.oracle import assert_same, cells_of

DENSE = np.array([[0, 1.0, 0], [2, 0, 3]])


@pytest.mark.parametrize(
    "use",
    [
        lx.asarray,
        lx.SparseTensor,
        lx.SparseTensor.from_numpy,
        lambda masked: lx.SparseTensor([[0, 1, 2]], masked),
        lambda masked: lx.SparseTensor([masked], [1, 1, 1]),
        lambda masked: lx.concatenate([lx.zeros(2), masked]),
        lambda masked: lx.zeros(3).__setitem__(..., masked),
        lambda masked: lx.zeros(3).__setitem__(0, masked[1]),
    ],
)
def test_the_data_under_a_mask_is_never_stored(use):
    with pytest.raises(TypeError, match="filled"):
        use(np.ma.array([0, 9999, 2], mask=[0, 1, 0]))
    use(np.ma.array([0, 1, 2]))


def test_no_buffer_can_be_made_writable():
    x = lx.SparseTensor([[1, 0], [0, 2]], [1.0, 2.0])
    groups = x.groups(1)
    handed = [x.data, x.T.data, x.coords, *x.entries(), x.indices, x.indptr, x.get_nodes()["data"]]
    handed += [*x.nonzero(), groups.keys, groups.offsets, groups[0].values, groups[0].coords]
    lx.stored.map_values(lambda values: handed.append(values) or values, x)
    for array in handed:
        with pytest.raises(ValueError, match="WRITEABLE"):
            array.setflags(write=True)


@pytest.mark.parametrize(
    ("dtype", "fill"),
    [
        ("M8[D]", np.datetime64("2020-01-01T12")),
        ("m8[D]", 1.5),
        ("m8[s]", np.datetime64("2020")),
        ("f4", np.datetime64("NaT")),
        ("f4", "1"),
        ("i8", 2**70),
    ],
)
def test_a_fill_value_that_would_change_is_refused(dtype, fill):
    with pytest.raises(ValueError, match="cannot be held"):
        lx.SparseTensor([[0]], np.ones(1, dtype), (2,), fill)


@pytest.mark.parametrize("fill", ["NaT", np.nan, np.datetime64("NaT")])
def test_not_a_time_has_several_spellings(fill):
    assert np.isnat(lx.SparseTensor([[0]], np.ones(1, "M8[s]"), (2,), fill).fill_value)


def test_the_policy_for_repeats_holds_for_every_form_of_input():
    pairs = [((0, 1), 1.0), ((0, 1), 2.0)]
    assert cells_of(lx.SparseTensor(pairs, duplicates="first")) == {(0, 1): 1.0}
    with pytest.raises(ValueError, match="not None"):
        lx.SparseTensor([[0, 0]], [1, 2], duplicates=None)


def test_data_and_fill_value_may_be_replaced_and_no_other_tensor_changes():
    x = lx.asarray(DENSE).reorder((1, 0))
    twin, given = x.copy(), np.array([4, 5, 6], np.float32)
    x.data, x.fill_value = given, np.nan
    given[:] = 0
    assert_same(x, np.array([[np.nan, 4, np.nan], [5, np.nan, 6]], np.float32))
    with pytest.raises(ValueError, match="3 entries"):
        x.data = [1, 2]
    assert x.order == (1, 0)
    assert_same(twin, DENSE)


def test_other_formats_heed_their_arguments():
    x = lx.DOK(DENSE, dtype="f4", fill_value=2)
    assert x.fill_value == 2
    assert_same(x, DENSE.astype("f4"))
    assert x.from_coo(x, (1,)).order == (1, 0)


def test_a_group_by_its_number():
    groups = lx.asarray(DENSE).groups(0)
    assert (groups[-1].key, groups[-1].values.tolist()) == ((1,), [2, 3])
    with pytest.raises(IndexError):
        groups[2]


@pytest.mark.parametrize("gone", [np.s_[::2], np.s_[7:1:-3], np.s_[2:5], np.s_[4:4], (0, 1), []], ids=str)
def test_delete_agrees_with_numpy(gone):
    dense = np.arange(18).reshape(2, 9) % 4
    assert_same(np.delete(lx.asarray(dense), gone, 1), np.delete(dense, gone, 1))


def test_delete_follows_the_entries_and_refuses_what_numpy_does():
    x = lx.SparseTensor([[2, 3, 2**63 - 3]], [1, 2, 3], (2**63 - 1,))
    assert cells_of(np.delete(x, np.s_[::2])) == {(1,): 2, (2**62 - 2,): 3}
    for gone, error in ((True, ValueError), ([True], ValueError), (None, IndexError), (..., IndexError)):
        with pytest.raises(error):
            np.delete(x, gone)


def test_compress_by_a_condition_that_is_mostly_true_follows_the_entries():
    x = lx.SparseTensor([[1, 5], [0, 1]], [7, 8], (10**15, 2))
    kept = np.compress(lx.SparseTensor([[1]], [0], (10**15,), fill_value=3), x, 0)
    assert (kept.shape, cells_of(kept)) == ((10**15 - 1, 2), {(4, 1): 8})


@pytest.mark.parametrize("view", [np.s_[...], np.s_[::-1], np.s_[:, ::2], np.s_[:, :1]], ids=str)
def test_dense_input_in_any_layout_gives_row_major_entries(view):
    dense = (np.arange(20 * 30 * 11).reshape(20, 30, 11) % 7 // 4).transpose(2, 0, 1)[view]
    x = lx.asarray(dense)
    assert x.order == (0, 1, 2)
    assert_same(x, dense)
    mask = np.random.default_rng(0).random(dense.shape) < 0.3
    assert_same(x.reorder((2, 0))[mask], dense[mask])

import operator

import numpy as np
import pytest

import lexten as lx
from tests.oracle import assert_same, random_pair

ROWS = np.array([[0.0, 0.0, 3.0], [0.0, 0.0, 0.0]])


@pytest.mark.parametrize("convert", [np.array, lx.asarray])
def test_a_fill_of_zero_is_negative_only_if_all_its_cells_are(convert):
    x = lx.asarray(np.stack([ROWS, ROWS]))
    assert not np.signbit((x * convert([-1.0, 2.0, 3.0])).fill_value)
    assert not np.signbit((x * convert([-1.0, 2.0, 3.0]) * convert([[-1.0], [2.0]])).fill_value)
    assert np.signbit((x * np.array([-1.0, -2.0, -3.0])).fill_value)


def test_zeros_keep_a_common_sign_when_every_cell_is_stored():
    values = np.array([-0.5, 2.0, -0.25])
    assert_same(np.signbit(np.ceil(lx.asarray(values))), np.signbit(np.ceil(values)))


@pytest.mark.parametrize("test", [operator.eq, operator.ne, np.array_equal, np.array_equiv])
@pytest.mark.parametrize("dtype", ["M8[s]", "m8[s]"])
def test_times_are_unequal_to_floats(test, dtype):
    times = ROWS.astype(int).astype(dtype)
    assert_same(test(lx.asarray(times), lx.asarray(ROWS)), test(times, ROWS))
    assert_same(test(lx.asarray(times), 0.5), test(times, 0.5))


def test_dates_are_real():
    dates = np.arange(3).astype("M8[s]")
    assert_same(np.isreal(lx.asarray(dates)), np.isreal(dates))
    assert_same(np.iscomplex(lx.asarray(dates)), np.iscomplex(dates))


def test_many_operands_by_blocks(each_way):
    rng = np.random.default_rng(0)
    for count in (3, 4, 5):
        sparse, dense = zip(*[random_pair(rng, (9, 8), "f8", fill % 2) for fill in range(count)], strict=True)
        results = [np.select([each > 0 for each in a[1:]], a[:-1], a[-1]) for a in (sparse, dense)]
        assert_same(*results)
        assert_same(np.where(*sparse[:3]), np.where(*dense[:3]))


def test_elemwise_needs_an_operand():
    with pytest.raises(ValueError, match="at least one operand"):
        lx.elemwise(np.add)


def test_finfo_gives_python_floats():
    limits = lx.finfo(lx.float32)
    assert {type(getattr(limits, name)) for name in ("eps", "max", "min", "smallest_normal")} == {float}
    assert (limits.eps, limits.bits, limits.dtype) == (2.0**-23, 32, np.float32)


@pytest.mark.parametrize("other", [None, "a"])
def test_no_cell_equals_none_or_text(other):
    assert_same(lx.asarray(ROWS) == other, other == ROWS)
    assert_same(lx.asarray(ROWS) != other, other != ROWS)


@pytest.mark.parametrize(
    "dtypes", [("f8", "f8"), (">i8", "f4"), ("i8", "?"), ("m8[s]", "m8[ms]"), ("c16", "f8")]
)
def test_where_on_long_columns(dtypes):
    rng = np.random.default_rng(1)
    (m, mask), (x, a), (y, b) = [random_pair(rng, (250, 200), each, 0, 0.95) for each in ("f4", *dtypes)]
    assert_same(np.where(m, x, y), np.where(mask, a, b))
    assert_same(np.where(m > 0, 7, x), np.where(mask > 0, 7, a))
    assert_same(np.where(m > 0, y, a[0]), np.where(mask > 0, b, a[0]))

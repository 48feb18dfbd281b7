"""``python -m benchmarks.dense [PART ...]``: dense relayout and packing. Parts: table random special pack.

Every entrant allocates its result; lexten's allocator reuses the last large block that was freed.
``numpy`` among the arguments leaves out PyTorch and XLA.
"""

import math
import statistics
import sys

import ml_dtypes
import numpy as np

import lexten as lx
from benchmarks.harness import Table, measure, milliseconds, print_header, print_row

TABLE = [
    ((4096, 4096), (1, 0), "f4"),
    ((5000, 4300), (1, 0), "f8"),
    ((256, 256, 256), (2, 1, 0), "f4"),
    ((300, 310, 290), (2, 0, 1), "f4"),
    ((64, 64, 56, 56), (0, 2, 3, 1), "f4"),
    ((96, 75, 96, 75), (3, 2, 1, 0), "f4"),
    ((32, 15, 32, 15, 15, 15), (5, 2, 0, 4, 1, 3), "f4"),
]
ITEM_TYPES = {1: "u1", 2: "u2", 4: "u4", 8: "u8", 16: "c16"}
SECONDS = 0.25


def filled(shape, dtype):
    """Seeded bytes below 64, which are no NaN in any type."""
    pattern = np.random.default_rng(0).integers(0, 64, 100_003, np.uint8)
    count = math.prod(shape) * np.dtype(dtype).itemsize
    return np.resize(pattern, count).view(dtype).reshape(shape)


def check(ours, theirs):
    if not (ours.flags.c_contiguous and np.array_equal(ours, np.asarray(theirs))):
        raise AssertionError("the results differ")


def label(shape, axes, dtype):
    return f"{'×'.join(map(str, shape))}, {axes}, {np.dtype(dtype).name}"


def other_peers(a, axes):
    import jax
    import torch

    jax.config.update("jax_enable_x64", True)
    torch.set_num_threads(lx.get_num_threads())
    in_torch, in_jax = torch.from_numpy(a), jax.device_put(a)
    transpose = jax.jit(lambda x: x.transpose(axes))
    return {
        "PyTorch": lambda: in_torch.permute(axes).contiguous(),
        "XLA": lambda: transpose(in_jax).block_until_ready(),
    }


def table(rows, numpy_only):
    results = Table("relayout", SECONDS)
    copies = []
    for shape, axes, dtype in rows:
        a = filled(shape, dtype)
        moved = a.transpose(axes)
        peers = {"NumPy": moved.copy} | ({} if numpy_only else other_peers(a, axes))
        results.row(label(shape, axes, dtype), lambda moved=moved: lx.relayout(moved), peers, check)
        copies.append(milliseconds(measure(a.copy, SECONDS).best))
    results.print_mean()
    print(f"\nA plain NumPy copy of each row takes {', '.join(copies)} ms.")


def random_cases(seed=0, count=48):
    """Ranks 2 to 6, 256 KiB to 32 MiB; each item size from 1 to 16, then the powers of two again."""
    rng = np.random.default_rng(seed)
    for number in range(count):
        item = number + 1 if number < 16 else 2 ** (number % 5)
        rank = int(rng.integers(2, 7))
        items = 2 ** rng.uniform(18, 25) / item
        shape = tuple(max(2, round(items**share)) for share in rng.dirichlet([2] * rank))
        axes = in_place = tuple(range(rank))
        while axes == in_place:
            axes = tuple(rng.permutation(rank).tolist())
        dtype = ITEM_TYPES.get(item, f"V{item}")
        yield label(shape, axes, dtype), filled(shape, dtype).transpose(axes)


def special_cases():
    image = filled((2160, 3840, 3), "u1")
    yield "4K RGB image to planes", image.transpose(2, 0, 1)
    yield "4K planes to RGB", image.reshape(3, 2160, 3840).transpose(1, 2, 0)
    yield "4K RGB image, transposed", image.transpose(1, 0, 2)
    yield "4K RGB to BGR", image[..., ::-1]
    yield "4K grey image, rotated", np.rot90(image.reshape(3, 2160, 3840)[0])
    yield "64×224×224×3 float32 to planes", filled((64, 224, 224, 3), "f4").transpose(0, 3, 1, 2)
    yield "500,000 3×3 float64 matrices, transposed", filled((500_000, 3, 3), "f8").transpose(0, 2, 1)
    yield "2,000,000×7 int16, transposed", filled((2_000_000, 7), "i2").T
    square = filled((2048, 2048), "f4")
    yield "2048² float32, every other column", square[:, ::2]
    yield "2048² float32, every other column, transposed", square[:, ::2].T
    yield "2^20 float32 as 20 axes, reversed", filled((2,) * 20, "f4").T
    for side in (16, 100, 200, 500):
        yield f"{side}² float32, transposed", filled((side, side), "f4").T


def against_numpy(title, cases):
    print_header(title, "lexten ms", "NumPy ms", "ratio", "plain copy ms")
    ratios = []
    for name, a in cases:
        ours, numpy = measure(lambda a=a: lx.relayout(a), SECONDS), measure(a.copy, SECONDS / 10)
        check(ours.result, numpy.result)
        plain = measure(numpy.result.copy, SECONDS / 10)
        ratios.append(numpy.best / ours.best)
        times = map(milliseconds, (ours.best, numpy.best))
        print_row(name, *times, f"{ratios[-1]:.1f}×", milliseconds(plain.best))
    print_row(
        "geometric mean; least", "", "", f"{statistics.geometric_mean(ratios):.1f}×; {min(ratios):.1f}×", ""
    )


def packing():
    print_header("layout", "pack ms", "unpack ms", "plain copy ms")
    for text, dtype in [
        ("f32[4096,4096]{1,0:T(8,128)}", np.float32),
        ("bf16[4000,4000]{0,1:T(8,128)(2,1)}", ml_dtypes.bfloat16),
        ("s4[4096,4096]{1,0:E(4)}", ml_dtypes.int4),
    ]:
        shape = lx.Shape.parse(text)
        a = (filled(shape.extents, "u1") & 7).astype(dtype)
        packed = measure(lambda a=a, shape=shape: lx.dense.pack(a, shape), SECONDS)
        back = measure(lambda data=packed.result, shape=shape: lx.dense.unpack(data, shape), SECONDS)
        check(a, back.result)
        print_row(text, *map(milliseconds, (packed.best, back.best, measure(a.copy, SECONDS).best)))


def main(arguments):
    """Numbers among the arguments pick rows of the table."""
    rows = [TABLE[int(word)] for word in arguments if word.isdigit()] or TABLE
    parts = {
        "table": lambda: table(rows, "numpy" in arguments),
        "random": lambda: against_numpy("seeded random cases", random_cases()),
        "special": lambda: against_numpy("short axes, strides and small arrays", special_cases()),
        "pack": packing,
    }
    for name in [word for word in arguments if word in parts] or parts:
        parts[name]()


if __name__ == "__main__":
    main(sys.argv[1:])

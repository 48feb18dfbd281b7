"""The compiled forms of ``byte_ops``, in portable LLVM. Every processor that Numba supports is little-endian."""

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

_BYTE, _WORD = ir.IntType(8), ir.IntType(64)
_BYTES = ir.VectorType(_BYTE, 64)


def _pointer(context: Any, builder: Any, data: Any, arguments: Any, kind: Any) -> Any:
    start = context.make_array(data)(context, builder, arguments[0]).data
    return builder.bitcast(builder.gep(start, [arguments[1]]), kind.as_pointer())


def _load_word(typing_context: Any, data: Any, position: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_pointer(context, builder, data, arguments, _WORD), align=1)

    return types.int64(data, types.int64), emit


def _store_word(typing_context: Any, data: Any, position: Any, word: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[2], _pointer(context, builder, data, arguments, _WORD), align=1)
        return context.get_dummy_value()

    return types.none(data, types.int64, types.int64), emit


def _match_bytes(typing_context: Any, data: Any, position: Any, byte: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        loaded = builder.load(_pointer(context, builder, data, arguments, _BYTES), align=1)
        first = builder.insert_element(_BYTES(None), builder.trunc(arguments[2], _BYTE), _WORD(0))
        repeated = builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), 64)(None))
        return builder.bitcast(builder.icmp_unsigned("==", loaded, repeated), _WORD)

    return types.int64(data, types.int64, types.int64), emit


def _lowest_bit(typing_context: Any, word: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], cgutils.false_bit)

    return types.int64(types.int64), emit


def _count_bits(typing_context: Any, word: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ctpop(arguments[0])

    return types.int64(types.int64), emit


load_word = intrinsic(_load_word)
store_word = intrinsic(_store_word)
match_bytes = intrinsic(_match_bytes)
lowest_bit = intrinsic(_lowest_bit)
count_bits = intrinsic(_count_bits)

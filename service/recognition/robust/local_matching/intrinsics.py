"""Operations that Numba compiles poorly or not at all.

They are written in LLVM's portable vector types, and can be called from compiled functions only.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from service.recognition.robust.local_features.codebook import DESCRIPTOR_DIMENSION

BYTE, WORD = ir.IntType(8), ir.IntType(32)


def _get_row_address(context: Any, builder: Any, table_type: Any, table: Any, row: Any) -> Any:
    data = context.make_array(table_type)(context, builder, table).data
    return builder.gep(data, [builder.mul(row, row.type(DESCRIPTOR_DIMENSION))])


def _define_dot(_: Any, first: Any, first_row: Any, second: Any, second_row: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        narrow, wide = ir.VectorType(BYTE, DESCRIPTOR_DIMENSION), ir.VectorType(WORD, DESCRIPTOR_DIMENSION)
        vectors = []
        for at in (0, 2):
            address = _get_row_address(context, builder, signature.args[at], *arguments[at : at + 2])
            vectors.append(
                builder.sext(builder.load(builder.bitcast(address, narrow.as_pointer()), align=1), wide)
            )
        name = f"llvm.vector.reduce.add.v{DESCRIPTOR_DIMENSION}i32"
        total = builder.module.declare_intrinsic(name, fnty=ir.FunctionType(WORD, [wide]))
        return builder.call(total, [builder.mul(*vectors)])

    return types.int32(first, types.int64, second, types.int64), generate


def _define_prefetch(_: Any, table: Any, row: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        array = context.make_array(signature.args[0])(context, builder, arguments[0])
        offset = builder.mul(arguments[1], builder.extract_value(array.strides, 0))
        address = builder.gep(builder.bitcast(array.data, BYTE.as_pointer()), [offset])
        kind = ir.FunctionType(ir.VoidType(), [address.type, WORD, WORD, WORD])
        fetch = builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=kind)
        builder.call(fetch, [address, WORD(0), WORD(3), WORD(1)])  # to read, into every cache, as data

    return types.void(table, types.int64), generate


def _define_bit_count(_: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ctpop(arguments[0])

    return types.int64(types.uint64), generate


compute_descriptor_dot: Any = intrinsic(_define_dot)  # (table, row, other_table, other_row), C-contiguous
prefetch_row: Any = intrinsic(_define_prefetch)  # (table, row); the row may be out of bounds
count_set_bits: Any = intrinsic(_define_bit_count)

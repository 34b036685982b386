"""A matrix product on a tile that stays in the processor's vector registers.

The compiler does not find this form by itself, and it is several times as fast as plain loops.
A tile is `ROWS` results for each of many independent problems, which lie side by side in lanes.
"""

# mypy: disable-error-code="no-untyped-def"
# ruff: noqa: ANN001, ANN201, ANN202 (Numba's extension hooks)

from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

ROWS = 4
_VECTORS, _VECTOR_BYTES = 3, 32  # a row; with ROWS, 12 of AVX2's 16 registers
ROW_BYTES = _VECTORS * _VECTOR_BYTES

_intrinsic: Any = extending.intrinsic  # whose first argument is not the caller's


@_intrinsic
def multiply_tile(_, weights, bias_at, weights_at, used, units, first_row, floor):
    """Set units[first_row + r] = max(floor, b[r] + Σⱼ w[j, r]·units[j]), for j in `used`.

    weights: flat, with b[r] at `bias_at` + r, and w[j, r] at `weights_at` + j·ROWS + r.
    units: flat, in rows of `ROW_BYTES`, and of the type of `weights`. Nothing is checked.
    Return a mask whose bit r is set unless row r is zero in every lane.
    """

    def generate(context, builder, signature, arguments):
        (weight_array, bias_start, start, used_array, unit_array, first, lowest) = arguments
        number = context.get_value_type(units.dtype)
        width = _VECTOR_BYTES * 8 // units.dtype.bitwidth
        vector, index = ir.VectorType(number, width), ir.IntType(64)
        flat, listed, rows = (
            context.make_array(kind)(context, builder, array)
            for kind, array in ((weights, weight_array), (used, used_array), (units, unit_array))
        )
        vectors = builder.bitcast(rows.data, vector.as_pointer())

        def repeated(value):
            zeros = ir.Constant(ir.VectorType(ir.IntType(32), width), None)
            single = builder.insert_element(vector(None), value, ir.IntType(32)(0))
            return builder.shuffle_vector(single, single, zeros)

        def weight(at, offset):
            return repeated(builder.load(builder.gep(flat.data, [builder.add(at, index(offset))])))

        def place(row, offset):
            at = builder.add(builder.mul(row, index(_VECTORS)), index(offset))
            return builder.gep(vectors, [at])

        sums = [
            [cgutils.alloca_once_value(builder, weight(bias_start, r)) for _ in range(_VECTORS)]
            for r in range(ROWS)
        ]
        with cgutils.for_range(builder, listed.nitems) as loop:
            j = builder.load(builder.gep(listed.data, [loop.index]))
            at = builder.add(start, builder.mul(j, index(ROWS)))
            parts = [builder.load(place(j, v), align=4) for v in range(_VECTORS)]
            for r, row in enumerate(sums):
                factor = weight(at, r)
                for total, part in zip(row, parts, strict=True):
                    product = builder.fmul(factor, part, flags=["contract"])
                    builder.store(
                        builder.fadd(builder.load(total), product, flags=["contract"]), total
                    )

        mask, least = index(0), repeated(context.cast(builder, lowest, floor, units.dtype))
        for r, row in enumerate(sums):
            is_set = ir.VectorType(ir.IntType(1), width)(None)
            for v, total in enumerate(row):
                value = builder.load(total)
                value = builder.select(builder.fcmp_ordered(">", least, value), least, value)
                builder.store(value, place(first, r * _VECTORS + v), align=4)
                is_set = builder.or_(is_set, builder.fcmp_unordered("!=", value, vector(None)))
            bits = builder.bitcast(is_set, ir.IntType(width))
            is_any = builder.zext(builder.icmp_unsigned("!=", bits, bits.type(0)), index)
            mask = builder.or_(mask, builder.shl(is_any, index(r)))
        return mask

    whole = types.int64
    return whole(weights, whole, whole, used, units, whole, floor), generate

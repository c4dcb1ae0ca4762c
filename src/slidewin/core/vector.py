"""Vectors and raw pointers for kernels. LLVM lowers them to whatever the processor has.

Vectors take `+ - * / & | ^ << >>` and comparisons, lane by lane. A scalar on the right is converted to
the vector's type. Integers wrap around and never widen. A comparison gives a vector of booleans.
Pointers take `+` and indexing, counted in elements. Nothing here checks bounds.
"""

import operator
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

Pointer: TypeAlias = Any
Vector: TypeAlias = Any

LANES = 16
"""Windows or pixels that a kernel handles at once."""

_I32 = ir.IntType(32)


class _VectorType(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"Vector({dtype}, {lanes})")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: _VectorType) -> None:
        lane = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(lane, vector.lanes))


def _operation(define: Callable[..., tuple[Any, Callable[..., Any]]]) -> Any:
    """Make an intrinsic of `define(*argument_types) -> (result_type, emit(context, builder, *values))`."""

    def typer(_: Any, *arguments: Any) -> Any:
        result, emit = define(*arguments[0]) if isinstance(arguments[0], tuple) else define(*arguments)
        packed = types.StarArgTuple.from_types(arguments)
        return result(packed), lambda context, builder, _, values: emit(
            context, builder, *cgutils.unpack_tuple(builder, values[0])
        )

    typer.__name__, typer.__doc__ = define.__name__, define.__doc__
    return intrinsic(prefer_literal=True)(typer)


def _shuffle(builder: Any, first: Any, second: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(_I32, len(order)), order))


def _spread(context: Any, builder: Any, value: Any, given: Any, wanted: _VectorType) -> Any:
    """`value` as a vector: itself, or a scalar in every lane."""
    if isinstance(given, _VectorType):
        return value
    blank = ir.Constant(context.get_value_type(wanted), ir.Undefined)
    first = builder.insert_element(blank, context.cast(builder, value, given, wanted.dtype), _I32(0))
    return _shuffle(builder, first, blank, [0] * wanted.lanes)


# Pointers


@_operation
def pointer(array: Any) -> Any:
    """`pointer(array)`: the address of the first element. The caller keeps the array alive."""
    return types.CPointer(array.dtype), lambda c, b, value: c.make_array(array)(c, b, value).data


@_operation
def recast(source: Any, dtype: Any) -> Any:
    """`recast(pointer or vector, np.int16)`: the same bytes, seen as another type."""
    if isinstance(source, _VectorType):
        result = _VectorType(dtype.dtype, source.lanes * source.dtype.bitwidth // dtype.dtype.bitwidth)
    else:
        result = types.CPointer(dtype.dtype)
    return result, lambda c, b, value, _: b.bitcast(value, c.get_value_type(result))


@type_callable(operator.add)
def _type_advance(_: Any) -> Any:
    return lambda a, b: a if isinstance(a, types.CPointer) and isinstance(b, types.Integer) else None


@lower_builtin(operator.add, types.CPointer, types.Integer)
def _advance(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.gep(values[0], [context.cast(builder, values[1], signature.args[1], types.intp)])


# Making and storing vectors


@_operation
def load(source: Any, lanes: Any) -> Any:
    """`load(pointer, lanes)`: consecutive elements, at any alignment."""
    result = _VectorType(source.dtype, lanes.literal_value)
    return result, lambda c, b, address, _: b.load(b.bitcast(address, c.get_value_type(result).as_pointer()), align=1)


@_operation
def store(target: Any, vector: Any) -> Any:
    """`store(pointer, vector)`."""

    def emit(context: Any, builder: Any, address: Any, value: Any) -> Any:
        builder.store(value, builder.bitcast(address, value.type.as_pointer()), align=1)
        return context.get_dummy_value()

    return types.none, emit


@_operation
def splat(scalar: Any, lanes: Any) -> Any:
    """`splat(np.int32(0), lanes)`: one value in every lane."""
    result = _VectorType(types.unliteral(scalar), lanes.literal_value)
    return result, lambda c, b, value, _: _spread(c, b, value, scalar, result)


@_operation
def gather(source: Any, offsets: Any, dtype: Any, lanes: Any) -> Any:
    """`gather(pointer, offsets, np.uint32, lanes)`: lane `i` is read at `pointer + offsets[i]`."""
    result = _VectorType(dtype.dtype, lanes.literal_value)

    def emit(context: Any, builder: Any, base: Any, table: Any, *_: Any) -> Any:
        value = ir.Constant(context.get_value_type(result), ir.Undefined)
        for lane in range(result.lanes):
            address = builder.gep(base, [builder.load(builder.gep(table, [_I32(lane)]))])
            item = builder.load(builder.bitcast(address, value.type.element.as_pointer()), align=1)
            value = builder.insert_element(value, item, _I32(lane))
        return value

    return result, emit


# Lane by lane


@_operation
def convert(vector: Any, dtype: Any) -> Any:
    """`convert(vector, np.float32)`, as a C cast does, except that True becomes all ones."""
    old, new = vector.dtype, dtype.dtype
    result = _VectorType(new, vector.lanes)
    if old == types.boolean:
        name = "sext"
    elif isinstance(old, types.Float) and isinstance(new, types.Float):
        name = "fpext" if new.bitwidth > old.bitwidth else "fptrunc"
    elif isinstance(old, types.Float):
        name = "fptosi" if new.signed else "fptoui"
    elif isinstance(new, types.Float):
        name = "sitofp" if old.signed else "uitofp"
    else:
        name = "trunc" if new.bitwidth < old.bitwidth else "sext" if old.signed else "zext"
    return result, lambda c, b, value, _: getattr(b, name)(value, c.get_value_type(result))


def _call(builder: Any, name: str, vector: _VectorType, *values: Any) -> Any:
    """Call one of LLVM's own functions, whose result is like its first argument."""
    kind = "f" if isinstance(vector.dtype, types.Float) else "i"
    signature = ir.FunctionType(values[0].type, [value.type for value in values])
    full_name = f"llvm.{name}.v{vector.lanes}{kind}{vector.dtype.bitwidth}"
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, full_name), values)


@_operation
def sqrt(vector: Any) -> Any:
    """`sqrt(vector)`, correctly rounded."""
    return vector, lambda _, b, value: _call(b, "sqrt", vector, value)


@_operation
def absolute(vector: Any) -> Any:
    """`absolute(vector)`, of signed integers."""
    return vector, lambda _, b, value: _call(b, "abs", vector, value, cgutils.false_bit)


@_operation
def add_clamped(left: Any, right: Any) -> Any:
    """`add_clamped(vector, vector)`: signed integers stop at the ends of their range."""
    return left, lambda _, b, x, y: _call(b, "sadd.sat", left, x, y)


@_operation
def multiply_add(left: Any, right: Any, _: Any) -> Any:
    """`multiply_add(vector, vector or scalar, vector)`, in one instruction where the processor has it."""

    return left, lambda c, b, x, y, z: _call(b, "fmuladd", left, x, _spread(c, b, y, right, left), z)


@_operation
def select(mask: Any, chosen: Any, other: Any) -> Any:
    """`select(mask, vector, vector or scalar)`: the first vector's lane where the mask is true."""
    return chosen, lambda c, b, where, yes, no: b.select(where, yes, _spread(c, b, no, other, chosen))


def _define_operator(python: Any, signed: str, unsigned: str, floating: str, *compare: str) -> None:
    """Teach Numba one operator, by the names of LLVM's instructions for the three kinds of lane."""

    def typer(left: Any, right: Any) -> Any:
        if isinstance(left, _VectorType) and (right == left or isinstance(right, types.Number)):
            return _VectorType(types.boolean, left.lanes) if compare else left
        return None

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        left, right = signature.args
        is_signed = getattr(left.dtype, "signed", False)
        name = floating if isinstance(left.dtype, types.Float) else signed if is_signed else unsigned
        return getattr(builder, name)(*compare, values[0], _spread(context, builder, values[1], right, left))

    type_callable(python)(lambda _: typer)
    lower_builtin(python, _VectorType, types.Any)(lower)


for _pair, _names in {
    (operator.add, operator.iadd): ("add", "add", "fadd"),
    (operator.sub, operator.isub): ("sub", "sub", "fsub"),
    (operator.mul, operator.imul): ("mul", "mul", "fmul"),
    (operator.truediv,): ("sdiv", "udiv", "fdiv"),
    (operator.and_, operator.iand): ("and_",) * 3,
    (operator.or_, operator.ior): ("or_",) * 3,
    (operator.xor,): ("xor",) * 3,
    (operator.lshift,): ("shl",) * 3,
    (operator.rshift,): ("ashr", "lshr", "lshr"),
    (operator.lt,): ("icmp_signed", "icmp_unsigned", "fcmp_ordered", "<"),
    (operator.le,): ("icmp_signed", "icmp_unsigned", "fcmp_ordered", "<="),
    (operator.ge,): ("icmp_signed", "icmp_unsigned", "fcmp_ordered", ">="),
}.items():
    for _python in _pair:
        _define_operator(_python, *_names)


# Across lanes


def shuffler(order: Iterable[int]) -> Any:
    """Make `shuffle(a, b)`, whose lane `i` is lane `order[i]` of `a` and `b` laid end to end."""
    lanes = list(order)

    def shuffle(first: Any, second: Any) -> Any:
        return _VectorType(first.dtype, len(lanes)), lambda _, b, x, y: _shuffle(b, x, y, lanes)

    return _operation(shuffle)


last_lane = shuffler([LANES - 1] * LANES)
"""`last_lane(vector, vector)`: its last value in every lane."""


@_operation
def lookup(table: Any, indices: Any) -> Any:
    """`lookup(table, indices)`: lane `i` is lane `indices[i]` of the vector `table`."""
    result = _VectorType(table.dtype, indices.lanes)

    def emit(context: Any, builder: Any, entries: Any, wanted: Any) -> Any:
        # LLVM finds the byte shuffle in the general form below only for 16 lanes.
        is_bytes = (table.lanes, indices.lanes, table.dtype.bitwidth, indices.dtype.bitwidth) == (16, 32, 8, 8)
        if is_bytes and "+avx2" in context.codegen().magic_tuple()[2].split(","):
            signature = ir.FunctionType(wanted.type, [wanted.type] * 2)
            shuffle = cgutils.get_or_insert_function(builder.module, signature, "llvm.x86.avx2.pshuf.b")
            return builder.call(shuffle, [_shuffle(builder, entries, entries, list(range(32))), wanted])
        value = ir.Constant(context.get_value_type(result), ir.Undefined)
        for lane in map(_I32, range(result.lanes)):
            entry = builder.extract_element(entries, builder.extract_element(wanted, lane))
            value = builder.insert_element(value, entry, lane)
        return value

    return result, emit


@_operation
def running_sum(vector: Any) -> Any:
    """`running_sum(vector)`: lane `i` is the sum of the integers in lanes 0 to `i`."""
    count, group = vector.lanes, 128 // vector.dtype.bitwidth

    def emit(_: Any, builder: Any, value: Any) -> Any:
        # Shifts are cheap only within 128 bits, so sum inside such groups first, then join the groups.
        zero = ir.Constant(value.type, None)
        for step in (2**power for power in range(count.bit_length() - 1)):
            if step < group:
                order = [i - step if i % group >= step else count for i in range(count)]
            else:
                order = [i // step * step - 1 if i & step else count for i in range(count)]
            value = builder.add(value, _shuffle(builder, value, zero, order))
        return value

    return vector, emit


@_operation
def lane_sum(vector: Any) -> Any:
    """`lane_sum(vector)`: the sum of a power of two of floats, always added in the same order."""

    def emit(_: Any, builder: Any, value: Any) -> Any:
        while (half := value.type.count // 2) > 0:
            parts = (_shuffle(builder, value, value, list(range(first, first + half))) for first in (0, half))
            value = builder.fadd(*parts)
        return builder.extract_element(value, _I32(0))

    return vector.dtype, emit


@_operation
def bits(mask: Any) -> Any:
    """`bits(mask)`: an integer whose bit `i` is lane `i` of a vector of booleans."""
    return types.int64, lambda _, b, value: b.zext(b.bitcast(value, ir.IntType(mask.lanes)), ir.IntType(64))


@_operation
def lowest_bit(number: Any) -> Any:
    """`lowest_bit(number)`: the place of the lowest set bit of an integer that is not 0."""
    return number, lambda _, b, value: b.cttz(value, cgutils.true_bit)


@_operation
def count_bits(number: Any) -> Any:
    """`count_bits(number)`: how many bits are set."""
    return number, lambda _, b, value: b.ctpop(value)

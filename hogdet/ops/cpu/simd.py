"""Explicit vectors for Numba. LLVM maps them to whatever registers the processor has.

`load(array, start, LANES)` reads from the array's flat memory, unchecked. Vectors take `+ - * / << >> & | < >`
with a vector or a scalar on the right, and keep their element type.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import binding, ir
from numba.core import cgutils, errors, types
from numba.core.registry import cpu_target
from numba.extending import intrinsic, models, overload, register_model


def _words() -> int:
    """The 32-bit lanes in a register of Numba's target. Numba lends the host's features to any named processor."""
    _, processor, features = cpu_target.target_context.codegen().magic_tuple()
    return 16 if processor == binding.get_host_cpu_name() and "+avx512bw" in features else 8


WORDS = _words()  # no result may depend on it, so sums of floats take a fixed number of lanes


class Vector(types.Type):
    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        self.kind = "float" if dtype in types.real_domain else "int" if dtype in types.signed_domain else "uint"
        super().__init__(f"Vector({dtype}, {lanes})")


@register_model(Vector)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


def _instruction(function: Callable[..., Any]) -> Any:
    return intrinsic(prefer_literal=True)(function)


def _literal(lanes: Any) -> int:
    if not isinstance(lanes, types.IntegerLiteral):
        raise errors.RequireLiteralValue(lanes)
    return lanes.literal_value


def _shuffle(builder: Any, value: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(value, value, ir.Constant(ir.VectorType(ir.IntType(32), len(lanes)), lanes))


def _broadcast(context: Any, builder: Any, value: Any, given: Any, vector: Vector) -> Any:
    if isinstance(given, Vector):
        return value
    blank = ir.Constant(context.get_value_type(vector), ir.Undefined)
    scalar = context.cast(builder, value, given, vector.dtype)
    return _shuffle(builder, builder.insert_element(blank, scalar, ir.IntType(32)(0)), [0] * vector.lanes)


def _pointer(context: Any, builder: Any, signature: Any, args: Any, vector: Vector) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    return builder.bitcast(builder.gep(data, [args[1]]), context.get_value_type(vector).as_pointer())


@_instruction
def load(_: Any, array: Any, start: Any, lanes: Any) -> Any:
    """So many lanes from the array's flat memory, unchecked."""
    vector = Vector(array.dtype, _literal(lanes))

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_pointer(context, builder, signature, args, vector), align=1)

    return vector(array, types.intp, lanes), generate


@_instruction
def store(_: Any, array: Any, start: Any, vector: Any) -> Any:
    """Write a vector, converted to the array's type."""
    stored = Vector(array.dtype, vector.lanes)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        value = _convert(context, builder, args[2], vector, stored)
        builder.store(value, _pointer(context, builder, signature, args, stored), align=1)

    return types.void(array, types.intp, vector), generate


@_instruction
def splat(_: Any, scalar: Any, lanes: Any) -> Any:
    """One scalar in every lane."""
    vector = Vector(types.unliteral(scalar), _literal(lanes))
    return vector(scalar, lanes), lambda c, builder, _, args: _broadcast(c, builder, args[0], scalar, vector)


def _convert(context: Any, builder: Any, value: Any, old: Vector, new: Vector) -> Any:
    target = context.get_value_type(new)
    if old == new:
        return value
    if new.kind == "float":
        return (builder.sitofp if old.kind == "int" else builder.uitofp)(value, target)
    if old.kind == "float":
        value = builder.fptosi(value, ir.VectorType(ir.IntType(32), old.lanes))
    if value.type == target:
        return value
    if target.element.width < value.type.element.width:
        return builder.trunc(value, target)
    return (builder.zext if old.kind == "uint" else builder.sext)(value, target)


@_instruction
def cast(_: Any, vector: Any, dtype: Any) -> Any:
    """Each lane as another type. Floats are truncated."""
    new = Vector(dtype.dtype, vector.lanes)
    return new(vector, dtype), lambda c, builder, _, args: _convert(c, builder, args[0], vector, new)


@_instruction
def where(_: Any, mask: Any, vector: Any, other: Any) -> Any:
    """The vector's lanes where the mask is set, and else those of the other vector or scalar."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(args[0], args[1], _broadcast(context, builder, args[2], other, vector))

    return vector(mask, vector, other), generate


@_instruction
def sqrt(_: Any, vector: Any) -> Any:
    """Correctly rounded roots of float32 lanes."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.FunctionType(args[0].type, [args[0].type])
        name = f"llvm.sqrt.v{vector.lanes}f32"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)

    return vector(vector), generate


def _reduction(combine: Callable[[Any, Any, Any], Any]) -> Any:
    """A function that folds a float vector's lanes into one by `combine(builder, left, right)`."""

    def reduce(_: Any, vector: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            value, half = args[0], vector.lanes // 2
            while half:
                lanes = list(range(2 * half))
                value = combine(builder, *(_shuffle(builder, value, part) for part in (lanes[:half], lanes[half:])))
                half //= 2
            return builder.extract_element(value, ir.IntType(32)(0))

        return vector.dtype(vector), generate

    return _instruction(reduce)


total = _reduction(lambda builder, a, b: builder.fadd(a, b))
largest = _reduction(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))


@_instruction
def add_pairs(_: Any, vector: Any) -> Any:
    """Sums of neighbouring integer lanes. After a widening product, LLVM makes one instruction of it."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        lanes = list(range(vector.lanes))
        return builder.add(_shuffle(builder, args[0], lanes[::2]), _shuffle(builder, args[0], lanes[1::2]))

    return Vector(vector.dtype, vector.lanes // 2)(vector), generate


@_instruction
def view(_: Any, vector: Any, dtype: Any) -> Any:
    """The same bits as lanes of another type."""
    new = Vector(dtype.dtype, vector.lanes * vector.dtype.bitwidth // dtype.dtype.bitwidth)
    return new(vector, dtype), lambda c, builder, _, args: builder.bitcast(args[0], c.get_value_type(new))


@_instruction
def any_set(_: Any, vector: Any) -> Any:
    """Whether any bit is set."""
    bits = ir.IntType(vector.lanes * vector.dtype.bitwidth)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.icmp_unsigned("!=", builder.bitcast(args[0], bits), bits(0))

    return types.boolean(vector), generate


def _pick(builder: Any, pair: Any, lanes: Sequence[int]) -> Any:
    """Chosen lanes of two vectors, numbered from the first on into the second."""
    return builder.shuffle_vector(*pair, ir.Constant(ir.VectorType(ir.IntType(32), len(lanes)), list(lanes)))


def _join(builder: Any, pair: Any) -> Any:
    return _pick(builder, pair, range(2 * pair[0].type.count))


@_instruction
def join(_: Any, first: Any, second: Any) -> Any:
    """The lanes of one vector and then those of another."""
    new = Vector(first.dtype, 2 * first.lanes)
    return new(first, second), lambda c, builder, _, args: _join(builder, args)


@_instruction
def weave(_: Any, first: Any, second: Any) -> Any:
    """Alternate two vectors' lanes within blocks of eight: those of each block's first half, and of its second.

    For 16-bit lanes, each result is one instruction a register on every processor.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        lanes = [i // 8 * 8 + i % 8 // 2 + i % 2 * first.lanes for i in range(first.lanes)]
        halves = [_pick(builder, args, [lane + half for lane in lanes]) for half in (0, 4)]
        return context.make_tuple(builder, signature.return_type, halves)

    return types.UniTuple(first, 2)(first, second), generate


@_instruction
def totals(_: Any, vectors: Any) -> Any:
    """The exact sum of each of a tuple of integer vectors, as the lanes of one int64 vector."""
    wide = Vector(types.int64, vectors.dtype.lanes)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        values = [_convert(context, builder, v, vectors.dtype, wide) for v in cgutils.unpack_tuple(builder, args[0])]
        while len(values) > 1:
            values = [_join(builder, values[i : i + 2]) for i in range(0, len(values), 2)]
        (value,) = values
        while value.type.count > vectors.count:
            lanes = list(range(value.type.count))
            value = builder.add(_shuffle(builder, value, lanes[::2]), _shuffle(builder, value, lanes[1::2]))
        return value

    return Vector(types.int64, vectors.count)(vectors), generate


def _define(function: Any, methods: str, comparison: str = "") -> None:
    """Give vectors an operator, from the IR builder's `methods` for floats, signed and unsigned integers."""

    @intrinsic
    def instruction(_: Any, left: Any, right: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            method = getattr(builder, methods.split()[("float", "int", "uint").index(left.kind)])
            operands = args[0], _broadcast(context, builder, args[1], right, left)
            return method(comparison, *operands) if comparison else method(*operands)

        return (Vector(types.boolean, left.lanes) if comparison else left)(left, right), generate

    @overload(function, jit_options={"forceinline": True})
    def _(left, right):  # type: ignore[no-untyped-def]  # Numba wants the lambda's exact signature
        return (lambda left, right: instruction(left, right)) if isinstance(left, Vector) else None


_define(operator.add, "fadd add add")
_define(operator.sub, "fsub sub sub")
_define(operator.mul, "fmul mul mul")
_define(operator.truediv, "fdiv - -")
_define(operator.lshift, "- shl shl")
_define(operator.rshift, "- ashr lshr")
_define(operator.and_, "- and_ and_")
_define(operator.or_, "- or_ or_")
_define(operator.gt, "fcmp_ordered icmp_signed icmp_unsigned", ">")
_define(operator.lt, "fcmp_ordered icmp_signed icmp_unsigned", "<")

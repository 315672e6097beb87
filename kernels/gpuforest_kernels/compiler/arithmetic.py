"""Arithmetic that works alike on one number and on a vector of eight.

A GPU thread scores one candidate split at a time, and a CPU thread scores eight in the lanes of a vector register.
With these operations and Python's operators, a rule is written once and gives the same bits either way.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, lower_builtin, models, register_model

Number = Any  # a scalar, or Lanes

LANES = 8  # of 32 bits each, they fill an AVX2 register; LLVM splits them where registers are narrower


class Lanes(types.Type):
    """The Numba type of numbers that are worked on at once. A scalar operand is spread over all lanes."""

    def __init__(self, dtype: types.Type, count: int = LANES) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(f"Lanes({dtype}, {count})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        super().__init__(manager, lanes, ir.VectorType(manager.lookup(lanes.dtype).get_value_type(), lanes.count))


def _element(kind: types.Type) -> types.Type:
    return kind.dtype if isinstance(kind, Lanes) else kind


def _shaped_like(kind: types.Type, dtype: types.Type) -> types.Type:
    return Lanes(dtype, kind.count) if isinstance(kind, Lanes) else dtype


def _common(typing: Any, *kinds: types.Type) -> types.Type:
    return next((kind for kind in kinds if isinstance(kind, Lanes)), None) or typing.unify_types(*kinds)


def shuffle(builder: Any, first: Any, second: Any, picks: list[int]) -> Any:
    """Emit a vector of the given lanes of `first` followed by `second`."""
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(ir.IntType(32), len(picks)), picks))


def coerce(context: Any, builder: Any, value: Any, source: types.Type, target: types.Type) -> Any:
    """Emit `value` as a `target`: cast a scalar, and spread it if the target has lanes."""
    if isinstance(source, Lanes):
        if source.dtype == types.uint16 and target.dtype == types.int32:
            return builder.zext(value, context.get_value_type(target))
        assert source == target, f"convert {source} to {target} explicitly"
        return value
    value = context.cast(builder, value, source, _element(target))
    if not isinstance(target, Lanes):
        return value
    vector = builder.insert_element(context.get_constant_undef(target), value, ir.IntType(32)(0))
    return shuffle(builder, vector, vector, [0] * target.count)


def _comparison(builder: Any, kind: types.Type) -> Any:
    if isinstance(_element(kind), types.Float):
        return builder.fcmp_ordered
    return builder.icmp_unsigned if _element(kind) == types.uint16 else builder.icmp_signed


def _define(function: Callable[..., Any], on_integers: str, on_floats: str = "") -> None:
    """Give an operator to Lanes, by the names of its LLVM instructions or by its comparison sign."""
    compares = not on_integers[0].isalpha()

    @infer_global(function)
    class Typing(AbstractTemplate):
        def generic(self, arguments: Any, keywords: Any) -> Any:
            if not any(isinstance(argument, Lanes) for argument in arguments):
                return None
            common = _common(self.context, *arguments)
            return (_shaped_like(common, types.boolean) if compares else common)(*arguments)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        lanes = _common(context.typing_context, *signature.args)
        operands = [coerce(context, builder, *pair, lanes) for pair in zip(values, signature.args, strict=True)]
        if compares:
            return _comparison(builder, lanes)(on_integers, *operands)
        return getattr(builder, on_floats if isinstance(lanes.dtype, types.Float) else on_integers)(*operands)

    for operands in (Lanes, Lanes), (Lanes, types.Number), (types.Number, Lanes):
        lower_builtin(function, *operands)(emit)


_define(operator.add, "add", "fadd")
_define(operator.sub, "sub", "fsub")
_define(operator.mul, "mul", "fmul")
_define(operator.truediv, "sdiv", "fdiv")
_define(operator.and_, "and_")
_define(operator.or_, "or_")
_define(operator.xor, "xor")
_define(operator.lshift, "shl")
_define(operator.rshift, "ashr")
for _function, _sign in {"lt": "<", "le": "<=", "eq": "==", "ne": "!=", "ge": ">=", "gt": ">"}.items():
    _define(getattr(operator, _function), _sign)


@intrinsic
def where(typing: Any, condition: Any, if_true: Any, if_false: Any) -> Any:
    """Choose between two values without a branch."""
    result = _common(typing, if_true, if_false)
    if isinstance(condition, Lanes) and not isinstance(result, Lanes):
        result = _shaped_like(condition, types.int32 if isinstance(result, types.Integer) else result)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        choices = [coerce(context, builder, values[i], signature.args[i], result) for i in (1, 2)]
        choice = builder.select(values[0], *choices)
        choice.set_metadata("unpredictable", builder.module.add_metadata([]))  # or x86 turns it back into a branch
        return choice

    return result(condition, if_true, if_false), emit


@intrinsic
def spread(typing: Any, value: Any, like: Any) -> Any:
    """`value` in every lane if `like` has lanes, and otherwise itself."""
    result = _shaped_like(like, value)
    return result(value, like), lambda context, builder, _, values: coerce(context, builder, values[0], value, result)


def _extreme(sign: str) -> Any:
    @intrinsic
    def extreme(typing: Any, first: Any, second: Any) -> Any:
        result = _common(typing, first, second)

        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            pair = [coerce(context, builder, values[i], signature.args[i], result) for i in (0, 1)]
            return builder.select(_comparison(builder, result)(sign, *pair), *pair)

        return result(first, second), emit

    return extreme


minimum, maximum = _extreme("<"), _extreme(">")


def _conversion(dtype: types.Type) -> Any:
    @intrinsic
    def convert(typing: Any, number: Any) -> Any:
        """Convert to or from int32, or between floats. Integers must fit an int32, and floats round toward zero."""
        source, result = _element(number), _shaped_like(number, dtype)

        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            value, target = values[0], context.get_value_type(result)
            if isinstance(source, types.Float):
                widens = dtype.bitwidth > source.bitwidth
                return (builder.fptosi if dtype == types.int32 else builder.fpext if widens else builder.fptrunc)(
                    value, target
                )
            value = coerce(context, builder, value, number, _shaped_like(number, types.int32))
            return value if dtype == types.int32 else builder.sitofp(value, target)

        return result(number), emit

    return convert


to_int32, to_float32, to_float64 = _conversion(types.int32), _conversion(types.float32), _conversion(types.float64)


@intrinsic
def same_type(typing: Any, number: Any, like: Any) -> Any:
    """A scalar cast to the type of another. Numba widens all integer arithmetic to 64 bits; this undoes that."""
    return like(number, like), lambda context, builder, _, values: context.cast(builder, values[0], number, like)


@intrinsic
def reinterpret(typing: Any, number: Any) -> Any:
    """A float's bits as the signed integer of its width, or the reverse."""
    pairs = {types.float32: types.int32, types.float64: types.int64}
    result = _shaped_like(number, {**pairs, **{bits: real for real, bits in pairs.items()}}[_element(number)])
    return result(number), lambda context, builder, _, values: builder.bitcast(
        values[0], context.get_value_type(result)
    )


@intrinsic
def bit_length(typing: Any, number: Any) -> Any:
    """As Python's `int.bit_length`, for one number taken as unsigned."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.sub(values[0].type(64), builder.ctlz(values[0], ir.IntType(1)(0)))

    return types.int64(types.int64), emit


@intrinsic
def bit_at(typing: Any, word: Any, position: Any) -> Any:
    """One bit of an int64, as an int32."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        shifted = builder.trunc(builder.lshr(values[0], builder.zext(values[1], values[0].type)), values[1].type)
        return builder.and_(shifted, ir.Constant(shifted.type, 1))

    return position(word, position), emit

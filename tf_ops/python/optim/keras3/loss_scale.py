"""Dynamic loss scaling, inside the fused step."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import tensorflow as tf
from keras import optimizers as stock

from tf_ops.python.compat import private_keras
from tf_ops.python.compat.overrides import overridden
from tf_ops.python.optim import clipping
from tf_ops.python.optim.engine.variables import AnyVariable
from tf_ops.python.optim.keras.stored_state import StoredState
from tf_ops.python.optim.keras3 import nesting, pairs, stock_step
from tf_ops.python.optim.keras3.base import FusedKeras3
from tf_ops.python.optim.keras3.nesting import is_multi
from tf_ops.python.optim.keras3.wrappers import Wrapper
from tf_ops.python.optim.step import checked
from tf_ops.python.runtime import distribute, warn
from tf_ops.python.runtime.dtypes import float64
from tf_ops.python.runtime.keras_names import register
from tf_ops.python.runtime.threads import one_at_a_time
from tf_ops.python.runtime.twins import fresh_twin, twin_of
from tf_ops.python.runtime.types import Config, Gradient, TensorLike


@dataclass(frozen=True)
class _Share:
    """One optimizer's part in a step."""

    optimizer: FusedKeras3
    grads: list[Gradient]
    variables: list[AnyVariable]


@register
@twin_of(stock.LossScaleOptimizer)
class LossScaleOptimizer(StoredState, stock.LossScaleOptimizer):
    """`keras.optimizers.LossScaleOptimizer` around our optimizers, or a `MultiOptimizer` of them.

    One read-only pass finds the norms of the gradients, summed over replicas. It tells whether they
    are finite, for all replicas at once, and also serves any clipping. The update then unscales on
    its way. A gradient so large that its square overflows (1.8e19 in float32, after unscaling)
    counts as not finite. Around any other optimizer it takes Keras's own step.

    Formula, with t counting steps from 1:
        if all gradients are finite:
            the inner optimizer steps with grad / scale
            scale *= 2  # After dynamic_growth_steps such steps in a row.
        else:
            scale /= 2

    Args:
        inner_optimizer: One of ours.
        initial_scale: What the scale starts at.
        dynamic_growth_steps: How many good steps double it.
        name: The optimizer's name.
        kwargs: None: set clipping and decay on the inner optimizer.

    Example:
        >>> var = tf.Variable([1.0, 1.0])
        >>> optimizer = tf_ops.optimizers.LossScaleOptimizer(tf_ops.optimizers.Adam())
        >>> _ = optimizer.apply_gradients([(tf.constant([0.5, 0.25]), var)])
        >>> bool(tf.reduce_all(var < 1))
        True

    Paper:
        Micikevicius et al., Mixed Precision Training, 2018.
    """

    def apply(
        self,
        grads: Sequence[Gradient | None],
        trainable_variables: Sequence[AnyVariable] | None = None,
    ) -> None:
        """As `keras.optimizers.Optimizer.apply`, for the gradients of `scale_loss(loss)`."""
        if len(grads) == 0:
            return
        with one_at_a_time(self):
            if not self.built and trainable_variables is not None:
                with private_keras.name_scope(self):
                    self.build(list(trainable_variables))
            shares = self._shares(grads, trainable_variables) if self._can_fuse() else None
            if shares is None or any(map(_needs_own_apply, shares)):
                super().apply(grads, trainable_variables)
                return
            given = [
                pairs.unwrapped(share.optimizer, share.grads, share.variables) for share in shares
            ]
            passed = trainable_variables or private_keras.built_variables(self)
            if not tf.distribute.has_strategy():
                calls = (share.optimizer.engine.call() for share in shares)
                given = [
                    (call.separated(*own), own[1]) for call, own in zip(calls, given, strict=True)
                ]
            distribute.with_summed_gradients(
                functools.partial(self._take_step, shares, passed),
                [grad for own, _ in given for grad in own],
                [var for _, own in given for var in own],
            )

    def reset_rows(self, variable: AnyVariable, rows: TensorLike, values: TensorLike) -> None:
        """As that of the optimizer inside."""
        nesting.reset_rows(self, variable, rows, values)

    @classmethod
    def from_config(cls, config: Config, custom_objects: Config | None = None) -> stock.Optimizer:
        """An inner optimizer of stock's becomes its twin, if it has one."""
        config = dict(config)
        inner = stock.deserialize(config.pop("inner_optimizer"), custom_objects)
        return cls(fresh_twin(inner), **config)

    def _unwrapped(self) -> tuple[list[Wrapper], stock.Optimizer]:
        """The wrappers inside, such as Lookahead, from the outermost; and what those hold."""
        wrappers, inner = [], self.inner_optimizer
        while isinstance(inner, Wrapper):
            wrappers.append(inner)
            inner = inner.inner_optimizer
        return wrappers, inner

    def _can_fuse(self) -> bool:
        wrappers, inner = self._unwrapped()
        members = inner.optimizers if is_multi(inner) else [inner]
        others = [each for each in members if not isinstance(each, FusedKeras3)]
        hooks = overridden(self, private_keras.LOSS_SCALE_HOOKS)
        hooks += [
            hook for each in (*wrappers, inner, *members) for hook in overridden(each, ["apply"])
        ]
        if others:
            problem = f"{type(others[0]).__name__} is not ours (see tf_ops.optimizers.fuse)"
        elif hooks:
            problem = f"{hooks[0]} is overridden"
        else:
            return not any(map(stock_step.is_overridden, members))
        warn.once(self, f"{problem}, so the loss is scaled by Keras's own, slower step.")
        return False

    def _shares(
        self, grads: Sequence[Gradient | None], variables: Sequence[AnyVariable] | None
    ) -> list[_Share]:
        _, inner = self._unwrapped()
        if not is_multi(inner):
            return [_Share(inner, *pairs.existing(inner, grads, variables))]
        grads, variables = pairs.pair_up(inner, grads, variables)
        owners = [private_keras.optimizer_of(inner, var) for var in variables]
        shares = []
        for optimizer in inner.optimizers:
            own = [i for i, owner in enumerate(owners) if owner is optimizer]
            if own:
                found = pairs.existing(
                    optimizer, [grads[i] for i in own], [variables[i] for i in own]
                )
                shares.append(_Share(optimizer, *found))
        return shares

    def _take_step(
        self,
        shares: list[_Share],
        passed: Sequence[AnyVariable],
        grads: list[Gradient],
        variables: list[tf.Variable],
    ) -> None:
        scale, good_steps = self.dynamic_scale.value, self.step_counter.value

        def update() -> None:
            wrappers, inner = self._unwrapped()
            entered, start = [(wrapper, wrapper.before_step()) for wrapper in wrappers], 0
            for share in shares:
                own = slice(start, start + len(share.grads))
                engine = share.optimizer.engine
                engine.step_scaled(engine.call(), grads[own], variables[own], unscale, squares[own])
                start = own.stop
            if is_multi(inner):
                private_keras.calls(inner).value.assign_add(1, read_value=False)
            for wrapper, before in reversed(entered):
                wrapper.after_step(before, passed)

        with checked(grads, variables):
            unscale = 1 / float64(scale)
            squares = clipping.squared_norms(grads, variables, unscale)
            finite = tf.math.is_finite(tf.reduce_sum(squares))
            tf.cond(finite, update, lambda: None)
            count = tf.where(finite, good_steps + 1, tf.zeros_like(good_steps))
            grow = finite & tf.equal(float64(count), float64(self.dynamic_growth_steps))
            scale.assign(scale * tf.where(grow, 2.0, tf.where(finite, 1.0, 0.5)))
            good_steps.assign(tf.where(grow, tf.zeros_like(count), count))


def _needs_own_apply(share: _Share) -> bool:
    """The scales of float8 training are not gradients, and stock knows how to treat them."""
    scales = any(map(pairs.is_overwritten, share.variables))
    return scales or stock_step.is_needed_for(share.optimizer, share.variables)

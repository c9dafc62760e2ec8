"""Muon as Keras 3.16 has it. It needs nothing of its stock class, which older versions lack."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace

import tensorflow as tf

from tf_ops.python.compat import private_keras
from tf_ops.python.compat.keras_versions import Missing, stock_optimizer
from tf_ops.python.compat.overrides import overridden
from tf_ops.python.compat.private_tf import call_users_code
from tf_ops.python.optim import noise, step
from tf_ops.python.optim.algorithms import adam, descent
from tf_ops.python.optim.engine.algorithm import Algorithm, Step
from tf_ops.python.optim.engine.dense_gradient import effective, remaining
from tf_ops.python.optim.engine.selection import path_of
from tf_ops.python.optim.engine.settings import Settings
from tf_ops.python.optim.engine.variables import AnyVariable, unwrap
from tf_ops.python.optim.keras.optimizer import WHOLE_VARIABLES
from tf_ops.python.optim.keras3.base import FusedKeras3
from tf_ops.python.optim.keras3.pairs import is_overwritten
from tf_ops.python.optim.keras3.slots import adam_slots
from tf_ops.python.optim.options import NO_OPTIONS, Hyper, Options, PerVariable
from tf_ops.python.optim.rule import Rule
from tf_ops.python.optim.step import Update
from tf_ops.python.runtime.distribute import local_values
from tf_ops.python.runtime.dtypes import float64
from tf_ops.python.runtime.keras_names import register
from tf_ops.python.runtime.twins import twin_of
from tf_ops.python.runtime.types import Gradient, Scalar, Setting, Variables, Write

_STOCK = stock_optimizer("Muon", "rms_rate")


@register
@twin_of(_STOCK)
class Muon(_STOCK or Missing, FusedKeras3):  # type: ignore[misc]
    """`keras.optimizers.Muon`. The matrix products are TensorFlow's, and the rest is fused.

    Matrices move along their orthogonalized momentum. Embeddings, the matrices whose path matches
    one of `exclude_layers`, and variables of any other rank take a step of AdamW.

    Formula, with t counting steps from 1:
        m = momentum * m + grad
        x = grad + momentum * m if nesterov else m
        x /= norm(x)
        x = muon_a * x + (muon_b * x @ x.T + muon_c * x @ x.T @ x @ x.T) @ x  # ns_steps times.
        var -= learning_rate * rms_rate * sqrt(max(var.shape)) * x

    Args:
        learning_rate: The step size, as a number or a schedule.
        adam_beta_1: AdamW's.
        adam_beta_2: AdamW's.
        adam_weight_decay: AdamW's.
        epsilon: Keeps the divisor away from zero.
        weight_decay: If set, `var -= learning_rate * weight_decay * var` comes before each step.
        name: The optimizer's name.
        exclude_layers: Regular expressions. Matrices whose path matches go to AdamW.
        exclude_embeddings: Whether embeddings do.
        muon_a: A coefficient of the iteration.
        muon_b: A coefficient of the iteration.
        muon_c: A coefficient of the iteration.
        adam_lr_ratio: AdamW's rate as a share of `learning_rate`.
        momentum: How much of the momentum each step keeps.
        ns_steps: How often the iteration runs.
        nesterov: Whether to look one step of momentum ahead.
        rms_rate: Matches the step's size to AdamW's. None leaves out both factors.
        clipnorm, clipvalue, global_clipnorm, use_ema, ema_momentum, ema_overwrite_frequency,
            loss_scale_factor, gradient_accumulation_steps: As in Keras.
        lazy: Refused, since this algorithm visits every row.
        groups: A list of `Group`s, which give some variables other settings.
        state_dtype: "bfloat16" halves the slots' memory.
        stochastic_rounding: False rounds 16-bit weights to the nearest value.
        rounding_seed: Another seed gives other noise for rounding.
        kwargs: Keras's base options, such as `clipnorm` and `use_ema`.

    Example:
        >>> var = tf.Variable([1.0, 1.0])
        >>> optimizer = tf_ops.optimizers.Muon()
        >>> _ = optimizer.apply_gradients([(tf.constant([0.5, 0.25]), var)])
        >>> bool(tf.reduce_all(var < 1))
        True

    Paper:
        Jordan et al., Muon: An Optimizer for Hidden Layers in Neural Networks, 2024.
    """

    _why_not_lazy = WHOLE_VARIABLES

    def __init__(
        self,
        learning_rate: Setting = 0.001,
        adam_beta_1: float = 0.9,
        adam_beta_2: float = 0.999,
        adam_weight_decay: float | None = 0.004,
        epsilon: float = 1e-7,
        weight_decay: Setting = 0.004,
        clipnorm: float | None = None,
        clipvalue: float | None = None,
        global_clipnorm: float | None = None,
        use_ema: bool = False,
        ema_momentum: float = 0.99,
        ema_overwrite_frequency: int | None = None,
        loss_scale_factor: float | None = None,
        gradient_accumulation_steps: int | None = None,
        name: str | None = None,
        exclude_layers: Sequence[str] | None = None,
        exclude_embeddings: bool = True,
        muon_a: float = 3.4445,
        muon_b: float = -4.775,
        muon_c: float = 2.0315,
        adam_lr_ratio: float = 1,
        momentum: float = 0.95,
        ns_steps: int = 5,
        nesterov: bool = True,
        rms_rate: float | None = 0.2,
        **kwargs: object,
    ) -> None:
        exclude_layers = list(exclude_layers or [])
        FusedKeras3.__init__(
            self,
            learning_rate=learning_rate,
            weight_decay=weight_decay,
            clipnorm=clipnorm,
            clipvalue=clipvalue,
            global_clipnorm=global_clipnorm,
            use_ema=use_ema,
            ema_momentum=ema_momentum,
            ema_overwrite_frequency=ema_overwrite_frequency,
            loss_scale_factor=loss_scale_factor,
            gradient_accumulation_steps=gradient_accumulation_steps,
            name=name,
            **kwargs,
        )
        self._set_arguments(
            adam_beta_1=adam_beta_1,
            adam_beta_2=adam_beta_2,
            adam_weight_decay=adam_weight_decay,
            epsilon=epsilon,
            exclude_layers=exclude_layers,
            exclude_embeddings=exclude_embeddings,
            muon_a=muon_a,
            muon_b=muon_b,
            muon_c=muon_c,
            adam_lr_ratio=adam_lr_ratio,
            momentum=momentum,
            ns_steps=ns_steps,
            nesterov=nesterov,
            rms_rate=rms_rate,
        )

    def build(self, var_list: Sequence[AnyVariable]) -> None:
        if self.built:
            return
        FusedKeras3.build(self, var_list)
        (momentum, velocity), momenta, velocities = self.engine.slots_to_build(), [], []
        for var in var_list:
            momenta.append(None if is_overwritten(var) else self._add_slot(var, momentum))
            by_adam = not is_overwritten(var) and not self._is_matrix(var)
            velocities.append(self._add_slot(var, velocity) if by_adam else None)
        self.momentums, self.adam_velocities = momenta, velocities

    def _is_matrix(self, variable: AnyVariable) -> bool:
        uses_adam = private_keras.muon_choice(self, variable)
        if uses_adam is not None:
            return not uses_adam
        path = path_of(variable)
        if len(variable.shape) != 2 or (self.exclude_embeddings and "embedding" in path.lower()):
            return False
        return not any(re.search(pattern, path) for pattern in self.exclude_layers)

    def _uses_adam(self, var: tf.Variable) -> bool:
        return self.engine.slots.has(var, "velocity")

    def _algorithm(self) -> Algorithm:
        return Algorithm(self._rule, adam_slots(), decay=self._decay, apply=self._apply)

    def _rule(self, step: Step) -> Rule:
        betas = self.adam_beta_1, self.adam_beta_2
        values = adam.Moments(step.lr * self.adam_lr_ratio, *betas, self.epsilon)
        return adam.adam(values, step.powers(*betas))

    def _decay(self, settings: Settings, lr: Scalar, variables: Variables) -> Hyper:
        others = tf.cast(unwrap(self.adam_weight_decay or 0.0), tf.float64)
        matrices = float64(0.0) if settings.weight_decay is None else settings.weight_decay
        rates = tf.where([self._uses_adam(var) for var in variables], others, matrices)
        mask = float64([float(settings.decays(var)) for var in variables])
        return PerVariable(rates * mask * float64(lr))

    def _apply(self, whole: Step, grads: list[Gradient], options: Options) -> list[Write]:
        writes = []
        for by_adam, update in ((True, self._update_others), (False, self._update_matrices)):
            chosen = [i for i, var in enumerate(whole.variables) if self._uses_adam(var) == by_adam]
            if chosen:
                part = replace(whole, variables=[whole.variables[i] for i in chosen])
                writes += update(part, [grads[i] for i in chosen], options.at(chosen))
        return writes

    def _update_others(self, whole: Step, grads: list[Gradient], options: Options) -> list[Write]:
        return step.apply(whole.updates(grads, options), options)

    def _update_matrices(self, whole: Step, grads: list[Gradient], options: Options) -> list[Write]:
        lr, variables = whole.lr, list(whole.variables)
        dense = [effective(grads[i], var, options.at(i)) for i, var in enumerate(variables)]
        self._accumulate(dense, variables)
        adjusts = overridden(self, ["lr_adjust"])
        descend, updates = descent.gradient_descent(lr=1.0 if adjusts else lr), []
        for grad, var in zip(dense, variables, strict=True):
            momentum = tf.cast(local_values(whole.slots.get(var, "momentum"))[0], grad.dtype)
            change = self._orthogonalize(
                grad + self.momentum * momentum if self.nesterov else momentum
            )
            if adjusts:
                change = call_users_code(self.lr_adjust, tf.cast(unwrap(lr), change.dtype) * change)
            elif self.rms_rate is not None:
                change *= math.sqrt(max(var.shape[:2])) * self.rms_rate
            updates.append(whole.update(descend, var, change, options))
        return step.apply(updates, remaining(options))

    def _accumulate(self, grads: list[tf.Tensor], variables: list[tf.Variable]) -> None:
        """momentum = self.momentum * momentum + grad"""
        add, options = Rule("add").decaying(1 - self.momentum), NO_OPTIONS
        if self.state_dtype:  # Here the momentum is the variable. The minus gives it its own noise.
            places = [-1 - self.engine.roster.position(var) for var in variables]
            options = noise.options(["var"], self.rounding_seed, places, unwrap(self.iterations))
        momenta = [self.engine.slots.get(var, "momentum") for var in variables]
        step.apply([Update(add, *pair) for pair in zip(momenta, grads, strict=True)], options)

    def _orthogonalize(self, x: tf.Tensor) -> tf.Tensor:
        """Newton-Schulz steps that bring the singular values near 1."""
        if overridden(self, ["zeropower_via_newtonschulz5"]):
            return call_users_code(self.zeropower_via_newtonschulz5, x, self.ns_steps)
        rows, columns = x.shape[-2:]
        tall = rows > columns
        x = x / (tf.norm(x, axis=(-2, -1), keepdims=True) + 1e-7)
        for _ in range(self.ns_steps):
            gram = tf.matmul(x, x, transpose_a=tall, transpose_b=not tall)  # The smaller one.
            factor = self.muon_b * gram + self.muon_c * gram @ gram
            x = self.muon_a * x + (x @ factor if tall else factor @ x)
        return x

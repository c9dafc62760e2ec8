"""Muon as Keras 3.16 has it. It needs nothing of its stock class, which older versions lack."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import tensorflow as tf

from tf_ops.python.compat import private_keras
from tf_ops.python.compat.keras_versions import Missing, stock_optimizer
from tf_ops.python.compat.private_tf import call_users_code
from tf_ops.python.optim import noise, step
from tf_ops.python.optim.algorithms import adam, descent
from tf_ops.python.optim.engine.algorithm import Step
from tf_ops.python.optim.engine.dense_gradient import effective, remaining
from tf_ops.python.optim.engine.variables import AnyVariable, unwrap
from tf_ops.python.optim.keras.optimizer import WHOLE_VARIABLES
from tf_ops.python.optim.keras3.base import FusedKeras3
from tf_ops.python.optim.options import NO_OPTIONS, Hyper, Options, PerVariable
from tf_ops.python.optim.rule import Rule
from tf_ops.python.optim.step import Update
from tf_ops.python.optim.twins import twin_of
from tf_ops.python.runtime.distribute import local_values
from tf_ops.python.runtime.dtypes import float64
from tf_ops.python.runtime.keras_names import register
from tf_ops.python.runtime.overrides import overridden
from tf_ops.python.runtime.types import Gradient, Scalar, Setting, Variables, Write

_STOCK = stock_optimizer("Muon", "rms_rate")


@register
@twin_of(_STOCK)
class Muon(_STOCK or Missing, FusedKeras3):  # type: ignore[misc]
    """`keras.optimizers.Muon`. The matrix products are TensorFlow's, and the rest is fused.

    Matrices move along their orthogonalized momentum. Embeddings, the matrices whose path matches
    one of `exclude_layers`, and variables of any other rank take a step of AdamW.
    """

    _why_not_lazy = WHOLE_VARIABLES
    _writes_before_rule = True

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
        **kwargs: Any,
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
        self.momentums, self.adam_velocities = [], []
        for var in var_list:
            trained = not getattr(var, "overwrite_with_gradient", False)
            self.momentums.append(
                self.add_variable_from_reference(var, "momentum") if trained else None
            )
            by_adam = trained and not self._is_matrix(var)
            self.adam_velocities.append(
                self.add_variable_from_reference(var, "velocity") if by_adam else None
            )

    def _is_matrix(self, variable: AnyVariable) -> bool:
        uses_adam = private_keras.muon_choice(self, variable)
        if uses_adam is not None:
            return not uses_adam
        path = getattr(variable, "path", variable.name)
        if len(variable.shape) != 2 or (self.exclude_embeddings and "embedding" in path.lower()):
            return False
        return not any(re.search(pattern, path) for pattern in self.exclude_layers)

    def _uses_adam(self, var: tf.Variable) -> bool:
        return self._has_slot(var, "velocity")

    def _rule(self, step: Step) -> Rule:
        betas = self.adam_beta_1, self.adam_beta_2
        values = adam.Moments(step.lr * self.adam_lr_ratio, *betas, self.epsilon)
        return adam.adam(values, step.powers(*betas))

    def _decay(self, lr: Scalar, variables: Variables) -> Hyper:
        others = tf.cast(unwrap(self.adam_weight_decay or 0.0), tf.float64)
        matrices = float64(0.0) if self.weight_decay is None else self._weight_decay_now()
        rates = tf.where([self._uses_adam(var) for var in variables], others, matrices)
        mask = float64([float(self._decays(var)) for var in variables])
        return PerVariable(rates * mask * float64(lr))

    def _apply_rules(self, whole: Step, grads: list[Gradient], options: Options) -> list[Write]:
        writes = []
        for by_adam, update in ((True, super()._apply_rules), (False, self._update_matrices)):
            chosen = [i for i, var in enumerate(whole.variables) if self._uses_adam(var) == by_adam]
            if chosen:
                part = replace(whole, variables=[whole.variables[i] for i in chosen])
                writes += update(part, [grads[i] for i in chosen], options.at(chosen))
        return writes

    def _update_matrices(self, whole: Step, grads: list[Gradient], options: Options) -> list[Write]:
        lr, variables = whole.lr, list(whole.variables)
        dense = [effective(grads[i], var, options.at(i)) for i, var in enumerate(variables)]
        self._accumulate(dense, variables)
        adjusts = overridden(self, ["lr_adjust"])
        descend, updates = descent.gradient_descent(lr=1.0 if adjusts else lr), []
        for grad, var in zip(dense, variables, strict=True):
            momentum = tf.cast(local_values(self._slot(var, "momentum"))[0], grad.dtype)
            change = self._orthogonalize(
                grad + self.momentum * momentum if self.nesterov else momentum
            )
            if adjusts:
                change = call_users_code(self.lr_adjust, tf.cast(unwrap(lr), change.dtype) * change)
            elif self.rms_rate is not None:
                change *= math.sqrt(max(var.shape[:2])) * self.rms_rate
            updates.append(self._make_update(descend, var, change, options))
        return step.apply(updates, remaining(options))

    def _accumulate(self, grads: list[tf.Tensor], variables: list[tf.Variable]) -> None:
        """momentum = self.momentum * momentum + grad"""
        add, options = Rule("add").decaying(1 - self.momentum), NO_OPTIONS
        if self.state_dtype:  # Here the momentum is the variable. The minus gives it its own noise.
            places = [-1 - private_keras.position(self, var) for var in variables]
            options = noise.options(["var"], self.rounding_seed, places, unwrap(self.iterations))
        pairs = zip(variables, grads, strict=True)
        step.apply([Update(add, self._slot(var, "momentum"), grad) for var, grad in pairs], options)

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

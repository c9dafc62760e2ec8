"""Muon as Keras 3.16 has it. It needs nothing of its stock class, which older versions lack."""

import math
import re
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from tf_ops.python.compat import private_keras
from tf_ops.python.compat.keras_versions import stock_base
from tf_ops.python.optim import step
from tf_ops.python.optim.keras3 import rounding
from tf_ops.python.optim.keras3.base import FusedOptimizer, register
from tf_ops.python.optim.keras3.exclusions import unwrap
from tf_ops.python.optim.keras3.twins import adam_hypers, rounded
from tf_ops.python.optim.step import Gradient, PerVariable, Rule, Update, float64
from tf_ops.python.runtime.overrides import overridden


@register
class Muon(stock_base("Muon", "rms_rate"), FusedOptimizer):  # type: ignore[misc]
    """`keras.optimizers.Muon`. The matrix products are TensorFlow's, and the rest is fused.

    Matrices move along their orthogonalized momentum. Embeddings, the matrices whose path matches
    one of `exclude_layers`, and variables of any other rank take a step of AdamW.
    """

    _elementwise = False
    _writes_before_rule = True
    _own_arguments = (
        "adam_beta_1", "adam_beta_2", "adam_weight_decay", "epsilon", "exclude_layers",
        "exclude_embeddings", "muon_a", "muon_b", "muon_c", "adam_lr_ratio", "momentum", "ns_steps",
        "nesterov", "rms_rate",
    )  # fmt: skip

    def __init__(
        self,
        learning_rate: Any = 0.001,
        adam_beta_1: float = 0.9,
        adam_beta_2: float = 0.999,
        adam_weight_decay: float | None = 0.004,
        epsilon: float = 1e-7,
        weight_decay: Any = 0.004,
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
        self._initialize(locals())

    def build(self, var_list: Sequence[Any]) -> None:
        if self.built:
            return
        FusedOptimizer.build(self, var_list)
        self.momentums, self.adam_velocities = [], []
        for var in var_list:
            trained = not getattr(var, "overwrite_with_gradient", False)
            self.momentums.append(
                self.add_variable_from_reference(var, "momentum") if trained else None
            )
            adam = trained and not self._is_matrix(var)
            self.adam_velocities.append(
                self.add_variable_from_reference(var, "velocity") if adam else None
            )

    def _is_matrix(self, variable: Any) -> bool:
        if (uses_adam := private_keras.muon_choice(self, variable)) is not None:
            return not uses_adam
        path = getattr(variable, "path", variable.name)
        if len(variable.shape) != 2 or (self.exclude_embeddings and "embedding" in path.lower()):
            return False
        return not any(re.search(pattern, path) for pattern in self.exclude_layers)

    def _uses_adam(self, var: tf.Variable) -> bool:
        return self._has_slot(var, "velocity")

    def _rule(self, lr: Any, dtype: tf.DType) -> Rule:
        betas = self.adam_beta_1, self.adam_beta_2
        hypers = adam_hypers(lr * self.adam_lr_ratio, *betas, self.epsilon, self._step(dtype))
        return Rule("adam", ["momentum", "velocity"], hypers)

    def _decay_options(self, lr: Any, variables: list[tf.Variable]) -> dict[str, Any]:
        adam = rounded(self.adam_weight_decay or 0.0, tf.float64)
        matrix = float64(0.0) if self.weight_decay is None else self._weight_decay_now()
        rates = tf.where([self._uses_adam(var) for var in variables], adam, matrix)
        mask = float64([float(self._decays(var)) for var in variables])
        return {"decay": PerVariable(rates * mask * float64(lr))}

    def _apply_rules(
        self, lr: Any, grads: list[Gradient], variables: list[tf.Variable], options: dict[str, Any]
    ) -> list[Any]:
        matrices = {i: var for i, var in enumerate(variables) if not self._uses_adam(var)}
        others = [i for i in range(len(variables)) if i not in matrices]
        ops = []
        if others:
            chosen = [grads[i] for i in others], [variables[i] for i in others]
            ops = super()._apply_rules(lr, *chosen, step.options_of(options, others))
        if not matrices:
            return ops
        dense = {
            i: _effective(grads[i], var, step.options_of(options, i)) for i, var in matrices.items()
        }
        momenta = {i: self._slot(var, "momentum") for i, var in matrices.items()}
        accumulate = Rule("add", [], {"decay": 1 - self.momentum})
        noise = {}
        if self.state_dtype:  # Here the momentum is the variable. The minus gives it its own noise.
            places = [-1 - private_keras.position(self, var) for var in matrices.values()]
            noise = rounding.options(["var"], self.rounding_seed, places, unwrap(self.iterations))
        step.apply([Update(accumulate, momenta[i], dense[i]) for i in matrices], noise)

        adjusts = overridden(self, ["lr_adjust"])
        descend, updates = Rule("gradient_descent", [], {"lr": 1.0 if adjusts else lr}), []
        for i, var in matrices.items():
            momentum = tf.cast(step.local_values(momenta[i])[0], dense[i].dtype)
            direction = dense[i] + self.momentum * momentum if self.nesterov else momentum
            change = self._orthogonalize(direction)
            if adjusts:
                change = self.lr_adjust(rounded(lr, change.dtype) * change)
            elif self.rms_rate is not None:
                change *= math.sqrt(max(var.shape[:2])) * self.rms_rate
            updates.append(self._make_update(descend, var, change, options))
        rest = {name: value for name, value in options.items() if name not in _GRADIENT_OPTIONS}
        return ops + step.apply(updates, step.options_of(rest, list(matrices)))

    def _orthogonalize(self, x: tf.Tensor) -> tf.Tensor:
        """Newton-Schulz steps that bring the singular values near 1."""
        if overridden(self, ["zeropower_via_newtonschulz5"]):
            return self.zeropower_via_newtonschulz5(x, self.ns_steps)
        rows, columns = x.shape[-2:]
        tall = rows > columns
        x = x / (tf.norm(x, axis=(-2, -1), keepdims=True) + 1e-7)
        for _ in range(self.ns_steps):
            gram = tf.matmul(x, x, transpose_a=tall, transpose_b=not tall)  # The smaller one.
            factor = self.muon_b * gram + self.muon_c * gram @ gram
            x = self.muon_a * x + (x @ factor if tall else factor @ x)
        return x


_GRADIENT_OPTIONS = ("grad_scale", "clip_value")


def _effective(grad: Gradient, var: tf.Variable, options: dict[str, Any]) -> tf.Tensor:
    """The gradient as a rule would see it: dense, scaled and clipped."""
    values = step.densify(tf.cast(step.local_values(grad)[0], step.compute_dtype(var.dtype)), var)
    if "grad_scale" in options:
        values *= tf.cast(float64(options["grad_scale"]), values.dtype)
    if "clip_value" in options:
        limit = tf.cast(float64(options["clip_value"]), values.dtype)
        values = tf.clip_by_value(values, -limit, limit)
    return values

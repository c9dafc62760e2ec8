"""Prodigy: its rule, and its estimate of the distance to the solution."""

from dataclasses import dataclass

import tensorflow as tf

from tf_ops.python.optim.algorithms.adam import Moments
from tf_ops.python.optim.options import Hyper
from tf_ops.python.optim.rule import Rule
from tf_ops.python.runtime.dtypes import float64
from tf_ops.python.runtime.types import Scalar


@dataclass(frozen=True)
class Prodigy:
    """One step's values. `d` is the estimate that the step began with."""

    moments: Moments
    step: Scalar
    beta3: Scalar | None
    d: tf.Tensor
    d0: Scalar
    use_bias_correction: bool
    safeguard_warmup: bool

    def rule(self, next_d: Scalar, weight_decay: Hyper) -> Rule:
        s_weight = self.d / self.d0 * self.d if self.safeguard_warmup else self.r_weight()
        own = {"lr": self._rate(), "beta3": self._beta3(), "s_weight": s_weight}
        return Rule(
            "prodigy",
            self.moments.hypers(**own, d=self.d, next_d=next_d, weight_decay=weight_decay),
        )

    def r_weight(self) -> tf.Tensor:
        """What the sum of `grad * (start - var)` counts for in r."""
        return self.d / self.d0 * self.d * self._rate()

    def estimate(
        self, r: tf.Tensor, d_max: tf.Tensor, sums: tf.Tensor, d_coef: Scalar, growth_rate: Scalar
    ) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        """The next r, d_max and d. `sums` holds the gain of r, and the sum of abs(s)."""
        r = self._beta3() * r + sums[0]
        has_moved = tf.not_equal(sums[1], 0) & (float64(self.moments.lr) > 0)
        found = tf.where(has_moved, d_coef * r / sums[1], self.d)
        d_max = tf.maximum(d_max, found)
        d = tf.where(tf.equal(self.d, self.d0), tf.maximum(self.d, found), self.d)
        return r, d_max, tf.where(has_moved, tf.minimum(d_max, d * growth_rate), self.d)

    def _beta3(self) -> tf.Tensor:
        return tf.sqrt(float64(self.moments.beta2)) if self.beta3 is None else float64(self.beta3)

    def _rate(self) -> tf.Tensor:
        if not self.use_bias_correction:
            return float64(self.moments.lr)
        first, second = self.moments.powers(self.step)
        return float64(self.moments.lr) * tf.sqrt(1 - second) / (1 - first)

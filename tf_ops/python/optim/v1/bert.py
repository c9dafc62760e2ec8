"""The optimizers of BERT's and ALBERT's training code, with their arguments and slot names."""

import re
from collections.abc import Sequence

from tf_ops.python.optim.algorithms import adam
from tf_ops.python.optim.algorithms.schedules import decoupled_decay
from tf_ops.python.optim.decay_choice import unmatched
from tf_ops.python.optim.rule import Rule
from tf_ops.python.optim.v1.standalone import STEP, StandaloneOptimizer
from tf_ops.python.runtime.ranges import BELOW_ONE, FRACTION, in_range
from tf_ops.python.runtime.types import Config, Setting, Variables


def _names(variables: Variables) -> list[str]:
    return [re.sub(r"(/replica_\d+)?:\d+$", "", var.name) for var in variables]


class _BertStyleOptimizer(StandaloneOptimizer):
    def __init__(self, name: str, no_decay: Sequence[str] | None, **hypers: object) -> None:
        super().__init__(False, name, ["m", "v"], **hypers)
        self.exclude_from_weight_decay = no_decay

    def _slot_suffix(self, slot: str) -> str:
        return f"adam_{slot}"


@in_range(beta_1=FRACTION, beta_2=FRACTION)
class AdamWeightDecayOptimizer(_BertStyleOptimizer):
    """BERT's Adam, which has no bias correction. Rows without a gradient decay and move too.

    `exclude_from_weight_decay` holds regular expressions, searched in variables' names. Like the
    original, this never increments `global_step`: BERT's training code does so itself.

    Formula, with t counting steps from 1:
        m = beta_1 * m + (1 - beta_1) * grad
        v = beta_2 * v + (1 - beta_2) * grad**2
        var -= learning_rate * (m / (sqrt(v) + epsilon) + weight_decay_rate * var)

    Args:
        learning_rate: The step size.
        weight_decay_rate: How strongly the weights decay, as in the formula.
        beta_1: How much of m each step keeps.
        beta_2: How much of v each step keeps.
        epsilon: Keeps the divisor away from zero.
        exclude_from_weight_decay: Regular expressions, searched in variables' names. Those that
            match do not decay.
        name: The optimizer's name.

    Example:
        >>> var = tf.Variable([1.0, 1.0])
        >>> optimizer = tf_ops.train.AdamWeightDecayOptimizer(learning_rate=0.1)
        >>> _ = optimizer.apply_gradients([(tf.constant([0.5, 0.25]), var)])
        >>> bool(tf.reduce_all(var < 1))
        True

    Paper:
        Devlin et al., BERT: Pre-training of Deep Bidirectional Transformers for Language
        Understanding, 2019.
    """

    _increments_global_step = False

    def __init__(
        self,
        learning_rate: Setting,
        weight_decay_rate: Setting = 0.0,
        beta_1: Setting = 0.9,
        beta_2: Setting = 0.999,
        epsilon: Setting = 1e-6,
        exclude_from_weight_decay: Sequence[str] | None = None,
        name: str = "AdamWeightDecayOptimizer",
    ) -> None:
        hypers = {"beta1": beta_1, "beta2": beta_2, "epsilon": epsilon, "decay": weight_decay_rate}
        super().__init__(name, exclude_from_weight_decay, lr=learning_rate, **hypers)

    def _rule(self, variables: Variables) -> Rule:
        decayed = unmatched(_names(variables), self.exclude_from_weight_decay)
        decay = decoupled_decay(self._values["lr"], self._values["decay"], decayed)
        return adam.adam(self._moments(), adam.NO_BIAS_CORRECTION).decaying(decay)


@in_range(beta_1=FRACTION, beta_2=FRACTION)
class LAMBOptimizer(_BertStyleOptimizer):
    """LAMB. The decay is inside the trust ratio. Rows without a gradient decay and move too.

    The ratio is 1 where either norm is zero, and for variables excluded from layer adaptation. The
    exclusions are regular expressions, searched in variables' names; without any from adaptation,
    those from decay count. ALBERT's version is `bias_correction=False`, except that this class
    increments the `global_step` that it is given.

    Formula, with t counting steps from 1:
        m = beta_1 * m + (1 - beta_1) * grad
        v = beta_2 * v + (1 - beta_2) * grad**2
        u = m / (1 - beta_1**t) / (sqrt(v / (1 - beta_2**t)) + epsilon) + weight_decay * var
        var -= learning_rate * norm(var) / norm(u) * u  # The ratio is 1 if either norm is 0.

    Args:
        learning_rate: The step size.
        weight_decay_rate: How strongly the weights decay, as in the formula.
        beta_1: How much of m each step keeps.
        beta_2: How much of v each step keeps.
        epsilon: Keeps the divisor away from zero.
        exclude_from_weight_decay: Regular expressions, searched in variables' names. Those that
            match do not decay.
        exclude_from_layer_adaptation: Regular expressions, searched in variables' names. For those
            that match, the ratio is 1.
        name: The optimizer's name.
        bias_correction: Whether m and v are divided as above.

    Example:
        >>> var = tf.Variable([1.0, 1.0])
        >>> optimizer = tf_ops.train.LAMBOptimizer()
        >>> _ = optimizer.apply_gradients([(tf.constant([0.5, 0.25]), var)])
        >>> bool(tf.reduce_all(var < 1))
        True

    Paper:
        You et al., Large Batch Optimization for Deep Learning: Training BERT in 76 Minutes, 2020.
    """

    def __init__(
        self,
        learning_rate: Setting = 0.001,
        weight_decay_rate: Setting = 0.0,
        beta_1: Setting = 0.9,
        beta_2: Setting = 0.999,
        epsilon: Setting = 1e-6,
        exclude_from_weight_decay: Sequence[str] | None = None,
        exclude_from_layer_adaptation: Sequence[str] | None = None,
        name: str = "LAMBOptimizer",
        bias_correction: bool = True,
    ) -> None:
        if bias_correction:
            BELOW_ONE.check("beta_1", beta_1)
            BELOW_ONE.check("beta_2", beta_2)
        hypers = {"beta1": beta_1, "beta2": beta_2, "epsilon": epsilon}
        super().__init__(
            name,
            exclude_from_weight_decay,
            lr=learning_rate,
            weight_decay=weight_decay_rate,
            **hypers,
        )
        self.exclude_from_layer_adaptation = (
            exclude_from_layer_adaptation or exclude_from_weight_decay
        )
        self._bias_correction = bias_correction

    def _counters(self) -> Config:
        return STEP if self._bias_correction else {}

    def _rule(self, variables: Variables) -> Rule:
        moments, names, powers = self._moments(), _names(variables), adam.NO_BIAS_CORRECTION
        if self._bias_correction:
            powers = moments.powers(self._values["step"])
        return adam.lamb(
            moments,
            powers,
            weight_decay=self._values["weight_decay"],
            decayed=unmatched(names, self.exclude_from_weight_decay),
            adapted=unmatched(names, self.exclude_from_layer_adaptation),
        )

"""TensorFlow Addons' Yogi and NovoGrad, with its arguments, slots and checkpoint keys."""

from dataclasses import replace

import tensorflow as tf
import tf_keras

from tf_ops.python.optim.algorithms import adam
from tf_ops.python.optim.legacy.base import FusedLegacy, Values, register
from tf_ops.python.optim.legacy.weight_decay import WithDecay
from tf_ops.python.optim.rule import Rule
from tf_ops.python.runtime.ranges import FINITE_FROM_ZERO, FRACTION, in_range, one_of
from tf_ops.python.runtime.types import Config, Setting, Shape, Variables


@register
@in_range()
class Yogi(FusedLegacy):
    """Adam whose second moment changes by bounded steps, so that its rate cannot jump.

    In rows without a gradient the momentum decays, and the weights stay.

    Formula, with t counting steps from 1:
        m = beta1 * m + (1 - beta1) * grad
        v += (1 - beta2) * sign(grad**2 - v) * grad**2  # v starts at initial_accumulator_value.
        rate = learning_rate * sqrt(1 - beta2**t) / (1 - beta1**t) / (sqrt(v) + epsilon)
        var = shrink(var - rate * m, rate * l1)  # Towards 0, no further.
        var /= 1 + rate * l2

    Args:
        learning_rate: The step size, as a number or a schedule.
        beta1: How much of m each step keeps.
        beta2: How much of v each step keeps.
        epsilon: Keeps the divisor away from zero.
        l1_regularization_strength: l1, which drives weights to exactly zero.
        l2_regularization_strength: l2, which shrinks them.
        initial_accumulator_value: What v starts at.
        activation: "sign", or "tanh" for `tanh(10 * x)` in its place.
        name: The optimizer's name.
        kwargs: Those of `tf_keras.optimizers.legacy.Optimizer`, such as `clipnorm`.

    Example:
        >>> var = tf.Variable([1.0, 1.0])
        >>> optimizer = tf_ops.legacy.Yogi()
        >>> _ = optimizer.apply_gradients([(tf.constant([0.5, 0.25]), var)])
        >>> bool(tf.reduce_all(var < 1))
        True

    Paper:
        Zaheer et al., Adaptive Methods for Nonconvex Optimization, 2018.
    """

    # Each argument's hyperparameter.
    _HYPERS = {"beta1": "beta_1", "beta2": "beta_2"} | {
        name: name
        for name in (
            "learning_rate",
            "decay",
            "epsilon",
            "l1_regularization_strength",
            "l2_regularization_strength",
        )
    }

    def __init__(
        self,
        learning_rate: Setting = 0.01,
        beta1: Setting = 0.9,
        beta2: Setting = 0.999,
        epsilon: Setting = 1e-3,
        l1_regularization_strength: Setting = 0.0,
        l2_regularization_strength: Setting = 0.0,
        initial_accumulator_value: float = 1e-6,
        activation: str = "sign",
        name: str = "Yogi",
        **kwargs: object,
    ) -> None:
        super().__init__(name, **kwargs)
        self._set_hyper("learning_rate", kwargs.get("lr", learning_rate))
        self._set_hyper("decay", kwargs.get("decay", 0.0))
        self._set_hyper("beta_1", beta1)
        self._set_hyper("beta_2", beta2)
        self._set_hyper("epsilon", epsilon)
        self._set_hyper("l1_regularization_strength", l1_regularization_strength)
        self._set_hyper("l2_regularization_strength", l2_regularization_strength)
        self._has_momentum = tf.is_tensor(beta1) or beta1 != 0
        self._activation = one_of("activation", activation, "sign", "tanh")
        self._initial_accumulator_value = initial_accumulator_value

    def _create_slots(self, var_list: Variables) -> None:
        for var in var_list:
            self.add_slot(var, "v", tf.constant_initializer(self._initial_accumulator_value))
            if self._has_momentum:
                self.add_slot(var, "m")

    def get_config(self) -> Config:
        hypers = {k: self._serialize_hyperparameter(name) for k, name in self._HYPERS.items()}
        others = {
            "activation": self._activation,
            "initial_accumulator_value": self._initial_accumulator_value,
        }
        return super().get_config() | hypers | others

    def _rule(self, values: Values, variables: Variables) -> Rule:
        rule = adam.yogi(
            adam.Moments(values["lr_t"], *map(self._get_hyper, ("beta_1", "beta_2", "epsilon"))),
            step=self.iterations + 1,
            l1=self._get_hyper("l1_regularization_strength"),
            l2=self._get_hyper("l2_regularization_strength"),
            activation=self._activation,
            momentum=self._has_momentum,
        )
        return replace(rule, absent_rows="slots_only") if self._has_momentum else rule.lazy()


@register
@in_range(beta_1=FRACTION, beta_2=FRACTION, weight_decay=FINITE_FROM_ZERO)
class NovoGrad(WithDecay, FusedLegacy):
    """Momentum over gradients that are divided by an average of their whole norm.

    Rows without a gradient do not change.

    Formula, with t counting steps from 1:
        v = beta_2 * v + (1 - beta_2) * sum(grad**2) if t > 1 else sum(grad**2)
        m = beta_1 * m - learning_rate * (grad / (sqrt(v) + epsilon) + weight_decay * var)
        var += m

    Args:
        learning_rate: The step size, as a number or a schedule.
        beta_1: How much of m each step keeps.
        beta_2: How much of v each step keeps.
        epsilon: Keeps the divisor away from zero.
        weight_decay: How strongly the weights decay, as in the formula.
        grad_averaging: Whether the rate is multiplied by `1 - beta_1` after the first step.
        amsgrad: Whether to use the largest v so far in place of v.
        name: The optimizer's name.
        kwargs: Those of `tf_keras.optimizers.legacy.Optimizer`, such as `clipnorm`.

    Example:
        >>> var = tf.Variable([1.0, 1.0])
        >>> optimizer = tf_ops.legacy.NovoGrad()
        >>> _ = optimizer.apply_gradients([(tf.constant([0.5, 0.25]), var)])
        >>> bool(tf.reduce_all(var < 1))
        True

    Paper:
        Ginsburg et al., Stochastic Gradient Methods with Layer-wise Adaptive Moments for Training
        of Deep Networks, 2019.
    """

    _more_hypers = ("learning_rate", "decay", "beta_1", "beta_2", "grad_averaging")
    _more_arguments = ("epsilon", "amsgrad")

    def __init__(
        self,
        learning_rate: Setting = 0.001,
        beta_1: Setting = 0.9,
        beta_2: Setting = 0.999,
        epsilon: float = 1e-7,
        weight_decay: Setting = 0.0,
        grad_averaging: bool = False,
        amsgrad: bool = False,
        name: str = "NovoGrad",
        **kwargs: object,
    ) -> None:
        super().__init__(name, **kwargs)
        self._set_hyper("learning_rate", kwargs.get("lr", learning_rate))
        self._set_hyper("decay", kwargs.get("decay", 0.0))
        self._set_hyper("beta_1", beta_1)
        self._set_hyper("beta_2", beta_2)
        self._set_hyper("grad_averaging", bool(grad_averaging))
        self._set_weight_decay(weight_decay)
        self.epsilon, self.amsgrad = epsilon or tf_keras.backend.epsilon(), amsgrad

    def add_weight(
        self,
        name: str,
        shape: Shape,
        dtype: tf.DType | None = None,
        *args: object,
        **kwargs: object,
    ) -> tf.Variable:
        """A flag that a checkpoint has restored ahead would be taken for a float."""
        dtype = tf.bool if name == "grad_averaging" else dtype
        return super().add_weight(name, shape, dtype, *args, **kwargs)

    def _create_slots(self, var_list: Variables) -> None:
        for name in ("m", "v", "vhat") if self.amsgrad else ("m", "v"):
            for var in var_list:
                self.add_slot(var, name, tf.zeros([], var.dtype) if name == "v" else "zeros")

    def get_config(self) -> Config:
        config = super().get_config()
        return config | {"grad_averaging": bool(config["grad_averaging"])}

    def _rule(self, values: Values, variables: Variables) -> Rule:
        return adam.novograd(
            adam.Moments(
                values["lr_t"], self._get_hyper("beta_1"), self._get_hyper("beta_2"), self.epsilon
            ),
            step=self.iterations + 1,
            weight_decay=values["wd_t"],
            grad_averaging=self._get_hyper("grad_averaging"),
            amsgrad=self.amsgrad,
        ).lazy()

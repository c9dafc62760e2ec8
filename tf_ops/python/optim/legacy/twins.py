"""The twins of `tf_keras.optimizers.legacy`. Each inherits its arguments and slots from stock."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

from tf_keras.optimizers import legacy as stock

from tf_ops.python.compat.private_tf_keras import has_momentum, prepared_hypers
from tf_ops.python.optim.legacy.base import FusedOptimizer, Values, register
from tf_ops.python.optim.step import Rule, float64


@register
class SGD(FusedOptimizer, stock.SGD):
    """`tf_keras.optimizers.legacy.SGD`, fused. Rows without a gradient do not change."""

    def _rule(self, values: Values) -> Rule:
        hypers = prepared_hypers(self, values)
        if not has_momentum(self):
            return Rule("gradient_descent", [], {"lr": hypers["lr"]}, "skip")
        name = "keras_nesterov_momentum" if self.nesterov else "keras_momentum"
        return Rule(name, ["momentum"], hypers, "skip")


@register
class RMSprop(FusedOptimizer, stock.RMSprop):
    """`tf_keras.optimizers.legacy.RMSprop`, fused.

    Rows without a gradient do not change, except that without momentum their averages decay.
    """

    def _rule(self, values: Values) -> Rule:
        hypers, slots = prepared_hypers(self, values), ["mg", "rms"] if self.centered else ["rms"]
        if has_momentum(self):
            name = "centered_rmsprop" if self.centered else "rmsprop"
            return Rule(name, [*slots, "momentum"], hypers, "skip")
        name = "plain_centered_rmsprop" if self.centered else "plain_rmsprop"
        hypers = {"lr": hypers["lr"], "rho": hypers["rho"], "outer_epsilon": hypers["epsilon"]}
        return Rule(name, slots, hypers, "slots_only")


@register
class Adagrad(FusedOptimizer, stock.Adagrad):
    """`tf_keras.optimizers.legacy.Adagrad`, fused. Rows without a gradient do not change."""

    def _rule(self, values: Values) -> Rule:
        return Rule("adagrad", ["accumulator"], prepared_hypers(self, values), "skip")


@register
class Adadelta(FusedOptimizer, stock.Adadelta):
    """`tf_keras.optimizers.legacy.Adadelta`, fused. Rows without a gradient do not change."""

    def _rule(self, values: Values) -> Rule:
        return Rule("adadelta", ["accum_grad", "accum_var"], prepared_hypers(self, values), "skip")


@register
class Adam(FusedOptimizer, stock.Adam):
    """`tf_keras.optimizers.legacy.Adam`, fused. Rows without a gradient move like the others."""

    def _rule(self, values: Values) -> Rule:
        if self.amsgrad:
            return Rule("amsgrad", ["m", "v", "vhat"], prepared_hypers(self, values))
        return Rule("adam", ["m", "v"], prepared_hypers(self, values))


@register
class Adamax(FusedOptimizer, stock.Adamax):
    """`tf_keras.optimizers.legacy.Adamax`, fused. Rows without a gradient do not change."""

    def _rule(self, values: Values) -> Rule:
        return Rule("adamax", ["m", "v"], prepared_hypers(self, values), "skip")


@register
class Nadam(FusedOptimizer, stock.Nadam):
    """`tf_keras.optimizers.legacy.Nadam`, fused. In rows without a gradient the moments decay."""

    def _before_prepare(self, pairs: list[Any]) -> AbstractContextManager[None]:
        """Stock's `_prepare_local` advances the product of momenta, so the check comes first."""
        return nullcontext() if self.gradient_transformers else self._before_updates(pairs)

    def _rule(self, values: Values) -> Rule:
        hypers = prepared_hypers(self, values)
        for name in ("mu_product", "beta2_power"):
            hypers[name] = 1 - float64(hypers.pop(f"one_minus_{name}"))
        return Rule("nadam", ["m", "v"], hypers, "slots_only")


@register
class Ftrl(FusedOptimizer, stock.Ftrl):
    """`tf_keras.optimizers.legacy.Ftrl`, fused. Rows without a gradient do not change."""

    def _rule(self, values: Values) -> Rule:
        hypers = prepared_hypers(self, values)
        hypers["l2"] += hypers.pop("beta") / (2 * hypers["lr"])
        return Rule("ftrl", ["accumulator", "linear"], hypers, "skip")

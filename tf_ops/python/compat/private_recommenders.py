"""Every use of a private name of TensorFlow Recommenders. Nothing here imports it.

tests/support/recommenders.py fails when one of them moves.
"""

from typing import Any

from tf_ops.python.compat.overrides import package_of


def _is_its_own(value: object, method: str, owner: str) -> bool:
    """Whether that class of the library defines the value's method."""
    function = getattr(type(value), method, None)
    is_named = getattr(function, "__qualname__", "") == f"{owner}.{method}"
    return is_named and package_of(function) == "tensorflow_recommenders"


def is_task(layer: object) -> bool:
    return _is_its_own(layer, "call", "Retrieval")


def arguments_of(task: Any) -> dict[str, Any]:
    return {
        "loss": task._loss,
        "metrics": task._factorized_metrics,
        "batch_metrics": task._batch_metrics,
        "loss_metrics": task._loss_metrics,
        "temperature": task._temperature,
        "num_hard_negatives": task._num_hard_negatives,
        "remove_accidental_hits": task._remove_accidental_hits,
    }


def catalogue_of(metric: Any) -> Any:
    """What a `FactorizedTopK` ranks, if it is one and ranks exactly, by plain products."""
    if not _is_its_own(metric, "update_state", "FactorizedTopK"):
        return None
    index = metric._candidates
    if not _is_its_own(index, "_compute_score", "TopK") or getattr(index, "query_model", None):
        return None
    if _is_its_own(index, "call", "BruteForce") and index._candidates is not None:
        return index._identifiers, index._candidates
    return index._candidates if _is_its_own(index, "call", "Streaming") else None


def means_of(metric: Any) -> list[tuple[int, Any]]:
    """Each k of a `FactorizedTopK`, with the mean of its hits."""
    return list(zip(metric._ks, metric._top_k_metrics, strict=True))

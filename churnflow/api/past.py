"""`history` and `rollback`. They score no model, and so start without loading the code that does."""

from churnflow.promotion.registry import Registry
from churnflow.tracking import connect, store_errors
from churnflow.workflows.history import history as run_history
from churnflow.workflows.results import HistoryResult, RollbackResult
from churnflow.workflows.rollback import rollback as run_rollback


@store_errors()
def rollback(
    model: str,
    *,
    to: str | int | None = None,
    reason: str | None = None,
    alias: str = "champion",
) -> RollbackResult:
    """Give the production alias back to an earlier champion. Each call goes one further back.

    Args:
        model: The registered model's name.
        to: An earlier champion's version. By default the last one.
        reason: Why, for the history.
        alias: The production alias.

    Returns:
        The version that is champion now, and the one that was.

    Example:
        >>> import churnflow, mlflow
        >>> from sklearn.datasets import make_classification
        >>> from sklearn.neighbors import KNeighborsClassifier
        >>> x, y = make_classification(9000, n_informative=8, random_state=0)
        >>> first = churnflow.train("fraud", (x[:200], y[:200]))
        >>> new = KNeighborsClassifier(15).fit(x[:3000], y[:3000])
        >>> info = mlflow.sklearn.log_model(
        ...     new, name="model", registered_model_name="fraud", serialization_format="pickle", pip_requirements=[]
        ... )
        >>> promoted = churnflow.promote("fraud", (x[3000:], y[3000:]), candidate=2)
        >>> churnflow.rollback("fraud", reason="Latency rose.").champion_version
        1
    """
    return run_rollback(Registry(connect(), model, alias), to, reason)


@store_errors()
def history(
    model: str,
    *,
    alias: str = "champion",
) -> HistoryResult:
    """Who was champion when, and why. It changes nothing.

    Args:
        model: The registered model's name.
        alias: The production alias.

    Returns:
        The records, oldest first, as `history`.

    Example:
        >>> import churnflow
        >>> from sklearn.datasets import make_classification
        >>> x, y = make_classification(6000, n_informative=8, random_state=0)
        >>> first = churnflow.train("fraud", (x[:300], y[:300]))
        >>> [record["action"] for record in churnflow.history("fraud").history]
        ['first']
    """
    return run_history(Registry(connect(to_write=False), model, alias))

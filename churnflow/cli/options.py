"""Options that several commands share."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any

from typer import Option


def _text(metavar: str, words: str) -> Any:
    return Annotated[str | None, Option(metavar=metavar, help=words)]


def _flag(name: str, words: str) -> Any:
    return Annotated[bool, Option(name, help=words)]


def _many(metavar: str, words: str) -> Any:
    return Annotated[list[str] | None, Option(metavar=metavar, help=f"{words} May be repeated.")]


def _threshold(role: str) -> Any:
    return Annotated[float | None, Option(metavar="P", help=f"The score from which the {role} says positive.")]


REQUIRED = inspect.Parameter.empty

# Name: (type, default).
OPTIONS: dict[str, tuple[Any, Any]] = {
    "model": (Annotated[str, Option(metavar="NAME", help="The registered model.")], REQUIRED),
    "data": (
        Annotated[
            str, Option(metavar="FILE", help="A file, folder, glob or Delta table, here or at s3://, gs:// or abfs://.")
        ],
        REQUIRED,
    ),
    "design": (Annotated[str, Option(metavar="DESIGN", help="class, cell or disagreement.")], REQUIRED),
    "size": (Annotated[int, Option(metavar="N", help="How many rows to draw.")], REQUIRED),
    "out": (Annotated[str, Option(metavar="FILE", help="Where to write them.")], REQUIRED),
    "target": (_text("COL", "The column of labels."), None),
    "trained_on": (
        _text("FILE", "The rows that the champion learnt from (in stabilize, either model). Labels are optional."),
        None,
    ),
    "trained_until": (_text("TIME", "The champion learnt from the rows up to this --time, inclusive."), None),
    "holdout": (_text("FILE", "Rows that the champion never saw, for selection and gate."), None),
    "holdout_since": (_text("TIME", "The same for the rows from this --time on."), None),
    "unlabelled": (_text("FILE", "Further rows, on which students learn the champion's answers."), None),
    "student": (
        _text("S", "auto, champion, mlp, resnet20, bilstm, a torchvision name, module:factory, or a model's URI."),
        None,
    ),
    "method": (_many("M", "A method to search, in place of the default ones."), None),
    "config": (_text("YAML", "Settings of the student and the search."), None),
    "policy": (_text("YAML", "The rules for promotion."), None),
    "max_bad_churn": (
        _text("SHARE", "Pick the most accurate candidate within this budget, such as 1%."),
        None,
    ),
    "single_model": (_flag("--single-model", "The winner must be one model, not a guard or a blend."), False),
    "pyfunc_only": (
        _flag("--pyfunc-only", "The candidate need not keep the champion's native flavor."),
        False,
    ),
    "no_refit": (_flag("--no-refit", "Serve exactly the model that was judged, not a refit on every row."), False),
    "seed": (
        Annotated[int, Option(metavar="N", min=0, help="For training and sampling. The split ignores it.")],
        0,
    ),
    "ray_address": (_text("A", "A Ray cluster to join. Without one, training starts Ray here, on loopback."), None),
    "resume": (_flag("--resume", "Go on with this model's interrupted retrain."), False),
    "promote": (_flag("--promote", "Move the alias if the verdict is promote."), False),
    "strict": (_flag("--strict", "Exit with 3 on reject and 4 on inconclusive."), False),
    "dry_run": (_flag("--dry-run", "Judge, and leave the registry as it is."), False),
    "first": (_flag("--first", "Make the candidate the first champion."), False),
    "force": (_text("REASON", "Promote whatever the verdict, and record why."), None),
    "to": (_text("VERSION", "An earlier champion other than the last."), None),
    "reason": (_text("TEXT", "Why, for the history."), None),
    "champion": (_text("URI", "The champion, as a model URI or folder."), None),
    "candidate": (
        _text("MODEL", "The candidate: a URI or folder, or for promote and stabilize a version or alias."),
        None,
    ),
    "baseline": (_text("URI", "A plainly retrained model, for the churn ratio."), None),
    "champion_column": (_text("COL", "The champion's stored labels or scores."), None),
    "candidate_column": (_text("COL", "The candidate's stored labels or scores."), None),
    "baseline_column": (_text("COL", "The baseline's stored labels or scores."), None),
    "alias": (Annotated[str, Option(metavar="NAME", help="The production alias.")], "champion"),
    "id": (_text("COL", "A column that identifies each row."), None),
    "group": (_text("COL", "A column whose rows belong together, such as one customer's."), None),
    "time": (_text("COL", "A column of numbers or ISO dates, by whose order rows are split."), None),
    "weight_column": (_text("COL", "Each row's weight in production."), None),
    "strata_column": (_text("COL", "Each row's stratum. Goes with --shares."), None),
    "shares": (_text("YAML", "Each stratum's share of production."), None),
    "accept": (_many("COL", "A column to take as it is, though it looks broken or its labels look stray."), None),
    "unseen": (_flag("--unseen", "Your word that rows which only resemble a model's old ones are new."), False),
    "slice": (_many("COL", "A column to break the results down by."), None),
    "cutoffs": (_text("P,P", "The scores at which production draws its bands, such as 0.1,0.35,0.6."), None),
    "alert_rate": (_text("SHARE", "The share of rows that can be followed up, such as 2%."), None),
    "golden": (_text("FILE", "Labelled rows whose right answers must stay right."), None),
    "positive": (
        _text("CLASS", "The positive class. With two classes, by default the later in sorted order."),
        None,
    ),
    "classes": (
        _text("A,B", "The classes in the order of the scores, for models that do not name them."),
        None,
    ),
    "output": (
        _text("KIND", "labels, probabilities or logits, where a model's output does not show which."),
        None,
    ),
    "output_column": (_text("COL", "The column of a model's output that holds its label, if that is unclear."), None),
    "candidate_classes": (_text("A,B", "The candidate's classes, where they differ from --classes."), None),
    "candidate_output": (_text("KIND", "The candidate's output, where it differs from --output."), None),
    "champion_threshold": (_threshold("champion"), None),
    "candidate_threshold": (_threshold("candidate"), None),
    "no_rows": (_flag("--no-rows", "Log no row data, and keep rare values out of models and slices."), False),
    "report": (_text("FILE", "Also write the HTML report here."), None),
    "summary": (_text("FILE", "Also write the Markdown summary here."), None),
    "encoding": (_text("NAME", "The text file's encoding, if not UTF-8."), None),
    "decimal": (_text("MARK", "The decimal mark, if not a point."), None),
    "separator": (_text("MARK", "The field separator, if it is not found."), None),
    "image_size": (
        Annotated[int | None, Option(metavar="N", min=1, help="Resize a folder's images to N by N.")],
        None,
    ),
    "normalize": (
        _text("HOW", "Give a folder's images as channels-first floats: imagenet, unit, or 3 means and 3 deviations."),
        None,
    ),
    "json": (_flag("--json", "Print one JSON object on standard output."), False),
}


def with_options(function: Callable[..., None], names: str) -> Callable[..., None]:
    """Give Typer the signature that it reads a command's options from."""
    parameters = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, annotation=OPTIONS[name][0], default=OPTIONS[name][1])
        for name in names.split()
    ]
    function.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    function.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return function

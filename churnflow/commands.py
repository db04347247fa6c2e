"""Each command's options. The command line, the MLproject file and the Python functions all go by this table."""

_FILE = "encoding decimal separator image_size accept json"
_KEYS = "id group time"
_WEIGHTS = "weight_column strata_column shares"
_MODELS = "positive classes output champion_threshold"
_BOTH = f"{_MODELS} candidate_classes candidate_output candidate_threshold"
_JUDGING = f"unseen {_KEYS} {_WEIGHTS} slice no_rows report summary"

# Name: (what it does, its options).
COMMANDS = {
    "demo": ("Train, retrain and promote on bundled data.", "json"),
    "train": (
        "Make a first champion.",
        f"model data target student config seed alias {_KEYS} {_WEIGHTS} positive no_rows {_FILE}",
    ),
    "retrain": (
        "Train students against the champion, register the best as challenger, and judge it.",
        "model data target holdout holdout_since unlabelled student method config policy max_bad_churn single_model "
        f"pyfunc_only seed ray_address resume promote strict alias {_MODELS} {_JUDGING} {_FILE}",
    ),
    "compare": (
        "Compare two models, or their stored predictions.",
        "data target champion champion_column candidate candidate_column baseline baseline_column "
        f"{_BOTH} {_JUDGING} {_FILE}",
    ),
    "promote": (
        "Judge a registered version, and make it champion if it passes.",
        f"model data target candidate policy dry_run first force pyfunc_only alias {_BOTH} {_JUDGING} {_FILE}",
    ),
    "rollback": ("Go back to the champion before this one.", "model to reason alias json"),
    "history": ("Show who was champion when, and why.", "model alias json"),
    "sample": (
        "Draw the rows of a production log that are worth labelling.",
        f"data design size out target champion champion_column candidate candidate_column seed id {_BOTH} {_FILE}",
    ),
    "study": (
        "Compare methods over repeated splits.",
        f"data target student method config seed ray_address {_KEYS} {_WEIGHTS} {_FILE}",
    ),
}

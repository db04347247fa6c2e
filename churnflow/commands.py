"""Each command's options. The command line, the MLproject file and the Python functions all go by this table."""

_FILE = "encoding decimal separator image_size normalize accept json"
_SEEN = "trained_on trained_until"
_KEYS = "id group time"
_WEIGHTS = "weight_column strata_column shares"
_MODELS = "positive classes output output_column champion_threshold"
_BOTH = f"{_MODELS} candidate_classes candidate_output candidate_threshold"
_JUDGING = f"unseen {_KEYS} {_WEIGHTS} slice cutoffs alert_rate golden no_rows report summary"

# Flags that switch off a parameter of the Python functions.
NEGATED = {"no_rows": "log_rows", "no_refit": "refit"}

# Name: (what it does, its options).
COMMANDS = {
    "demo": ("Train, retrain and promote on bundled data.", "json"),
    "train": (
        "Make a first champion.",
        f"model data target student config seed alias {_KEYS} {_WEIGHTS} positive no_rows {_FILE}",
    ),
    "retrain": (
        "Train students against the champion, register the best as challenger, and judge it.",
        f"model data target {_SEEN} holdout holdout_since unlabelled student method config policy max_bad_churn "
        f"single_model pyfunc_only no_refit seed ray_address resume promote strict alias {_MODELS} {_JUDGING} {_FILE}",
    ),
    "stabilize": (
        "Remove the needless flips from a version that you trained, register the result as challenger, and judge it.",
        f"model data target candidate {_SEEN} config policy max_bad_churn single_model pyfunc_only promote strict "
        f"alias {_MODELS} candidate_classes candidate_output {_JUDGING} {_FILE}",
    ),
    "compare": (
        "Compare two models, or their stored predictions.",
        "data target champion champion_column candidate candidate_column baseline baseline_column "
        f"ray_address {_BOTH} {_JUDGING} {_FILE}",
    ),
    "promote": (
        "Judge a registered version, and make it champion if it passes.",
        f"model data target candidate policy dry_run first force pyfunc_only ray_address alias {_BOTH} "
        f"{_JUDGING} {_FILE}",
    ),
    "rollback": ("Go back to the champion before this one.", "model to reason alias json"),
    "history": ("Show who was champion when, and why.", "model alias json"),
    "sample": (
        "Draw the rows of a production log that are worth labelling.",
        f"data design size out target champion champion_column candidate candidate_column seed ray_address id "
        f"{_BOTH} {_FILE}",
    ),
    "study": (
        "Compare methods over repeated splits.",
        f"data target student method config seed ray_address {_KEYS} {_WEIGHTS} {_FILE}",
    ),
}

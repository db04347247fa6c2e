"""Champions of the transformers library: reading them, fine-tuning them, and standing in for them."""

import socket

import mlflow
import numpy as np
import pandas as pd
import pytest
import torch
import transformers

import churnflow
from churnflow import InputError
from churnflow.data.dataset import load as load_rows
from churnflow.methods import Baseline, Rows
from churnflow.models.hints import ModelHints
from churnflow.models.loading import load
from churnflow.models.model import open_model
from churnflow.students import Cohort, Pupil
from churnflow.students.pretrained.transformer import TransformerStudent
from churnflow.students.pretrained.wrappers import TransformerLogits
from tests.helpers import pictures, register
from tests.pretrained import tiny

# Random embeddings have to train.
QUICK = {"student": {"epochs": 8, "learning_rate": 0.01, "frozen": 0, "warm_rate": 0.5}}
OLD, ROWS, LATER = tiny.messages(12, 1), tiny.messages(500, 2), tiny.messages(200, 3)


@pytest.fixture(autouse=True)
def no_hub(monkeypatch):
    """Saving and loading must not ask the model hub for anything."""
    names, resolve = [], socket.getaddrinfo
    monkeypatch.setattr(
        socket, "getaddrinfo", lambda host, *rest, **more: (names.append(host), resolve("localhost", 0))[1]
    )
    yield
    assert not [name for name in names if "huggingface" in str(name)]


def saved(pipeline, folder, **options):
    mlflow.transformers.save_model(pipeline, folder, pip_requirements=[], **options)
    return folder


def answers(folder, table, target="topic", **hints):
    rows = load_rows(table, target)
    return open_model(load(folder, "champion"), rows, ModelHints(**hints)).score(rows)


def one_by_one(pipeline, inputs, **options):
    ranked = pipeline(inputs, top_k=pipeline.model.config.num_labels, **options)
    return pd.DataFrame([{entry["label"]: entry["score"] for entry in row} for row in ranked])


def decoder():
    torch.manual_seed(0)
    config = transformers.GPT2Config(vocab_size=40, n_embd=16, n_layer=1, n_head=2, initializer_range=0.5)
    config.id2label = dict(enumerate(tiny.TOPICS))
    model = transformers.GPT2ForSequenceClassification(config).eval()
    return transformers.pipeline("text-classification", model, tokenizer=tiny.tokenizer(), device="cpu")


@pytest.mark.parametrize("options", [{}, {"truncation": True, "max_length": 10}])
@pytest.mark.parametrize("build", [lambda: tiny.text_pipeline(OLD), decoder], ids=["encoder", "decoder"])
def test_batches_give_the_pipelines_own_scores(build, options, tmp_path):
    pipeline = build()
    found = answers(saved(pipeline, tmp_path / "m", model_config=options), LATER)
    expected = one_by_one(pipeline, LATER.message.tolist(), **options)[list(found.classes)]
    np.testing.assert_allclose(found.soft, expected, atol=1e-5)


def test_the_champion_reads_each_row_once_and_in_batches(tmp_path):
    rows = load_rows(ROWS, "topic")
    model, shapes = open_model(load(saved(tiny.text_pipeline(OLD), tmp_path / "m"), "champion"), rows, ModelHints()), []
    record = lambda module, args, named: shapes.append(named["input_ids"].shape)  # noqa: E731
    model.loaded.raw.model.register_forward_pre_hook(record, with_kwargs=True)
    model.score(rows)
    assert sum(count for count, _ in shapes) == len(ROWS)
    assert len(shapes) == ROWS.message.str.count(" ").nunique()


@pytest.mark.parametrize(("mixes_tokens", "tokens"), [(False, 1), (True, 6)])
def test_the_last_block_skips_the_tokens_that_nothing_reads(mixes_tokens, tokens):
    model, sample = tiny.text_pipeline(OLD).model, tiny.tokenizer()(["why is my cards1"] * 2, return_tensors="pt")
    if mixes_tokens:
        model.bert.pooler.register_forward_pre_hook(lambda pooler, states: states[0].mean(dim=1, keepdim=True))
    expected, module, lengths = model(**sample).logits, TransformerLogits(model), []
    module.skip_unread_tokens(sample)
    model.bert.encoder.layer[-1].intermediate.register_forward_pre_hook(lambda _, x: lengths.append(x[0].shape[1]))
    torch.testing.assert_close(module(sample), expected)
    assert lengths == [tokens]


@pytest.mark.slow
def test_text_pairs_and_params_carry_over_to_the_challenger(tmp_path):
    rows = pd.DataFrame({"text_pair": ROWS.message, "text": "please help"})
    signature = mlflow.models.infer_signature(rows, params={"truncation": True, "max_length": 24})
    folder = saved(tiny.text_pipeline(OLD), tmp_path / "m", signature=signature)
    result = churnflow.fit(folder, rows, ROWS.topic, unseen=True, config=QUICK, method="interpolation")
    assert [one.result for one in result.decision.findings if one.rule == "Drop-in"] == ["pass"]
    result.model.save(tmp_path / "new")
    served = mlflow.pyfunc.load_model(tmp_path / "new")
    assert served.metadata.signature.params == signature.params
    np.testing.assert_allclose(served.predict(rows[:50]).score, result.model.predict_proba(rows[:50]).max(1), atol=1e-4)


def test_classes_without_names_are_numbers_or_else_declared(tmp_path):
    folder = saved(tiny.text_pipeline(ROWS, named=False), tmp_path / "m")
    numbered = answers(folder, LATER.assign(topic=LATER.topic.map(tiny.TOPICS.index)))
    assert numbered.classes == (0, 1, 2)
    with pytest.raises(InputError, match=r"calls its classes 'LABEL_0'.*--classes"):
        answers(folder, LATER)
    declared = answers(folder, LATER, classes=tiny.TOPICS)
    assert np.mean(np.array(declared.classes)[declared.labels] == LATER.topic) > 0.9
    assert (declared.labels == numbered.labels).all()


def test_a_challenger_keeps_the_flavor_and_learns_a_new_class(store):
    old = tiny.messages(60, 1, tiny.TOPICS[:2])
    options = {"model_config": {"truncation": True, "max_length": 20}}
    register("m", mlflow.transformers, tiny.text_pipeline(old, tiny.TOPICS[:2]), "champion", **options)
    result = churnflow.fit("models:/m@champion", pd.concat([old, ROWS]), "topic", trained_on=old, config=QUICK)
    result.model.log(registered_model_name="m")
    assert result.verdict == "promote"
    assert {"baseline", "interpolation", "soup", "guard"} <= set(result.candidates.method)
    pipeline = mlflow.transformers.load_model("models:/m/2")
    assert type(pipeline.model) is transformers.BertForSequenceClassification
    assert pipeline.model.config.label2id == {"cards": 0, "loans": 1, "fees": 2}
    served = mlflow.pyfunc.load_model("models:/m/2")
    assert served.model_config == options["model_config"]
    assert np.mean(served.predict(LATER.message.tolist()).label == LATER.topic) > 0.95


@pytest.mark.slow
def test_a_guard_is_fine_tuned_again_and_keeps_the_names_of_unnamed_classes(tmp_path, no_baseline_wins):
    champion, settings = tiny.text_pipeline(OLD, named=False), {"config": QUICK}
    x, y = ROWS[["message"]], ROWS.topic.map(tiny.TOPICS.index)
    first = churnflow.fit(champion, x[:250], y[:250], unseen=True, method="guard", **settings)
    second = churnflow.fit(first.model, x, y, unseen=True, config=QUICK, method="interpolation", single_model=True)
    assert first.serving[1]["models"] > 1
    for number, result in enumerate((first, second)):
        result.model.save(tmp_path / str(number))
        served = mlflow.pyfunc.load_model(tmp_path / str(number)).predict(LATER.message.tolist())
        assert list(served) == ["label", "score"]
        assert served.label.tolist() == [f"LABEL_{label}" for label in result.model.predict(LATER[["message"]])]
    assert second.model.score(LATER[["message"]], LATER.topic.map(tiny.TOPICS.index)) > 0.85


def test_the_baseline_starts_from_the_base_and_the_others_from_the_champion(tmp_path):
    champion, base = tiny.text_pipeline(ROWS), tiny.text_pipeline(OLD, steps=0)
    base.model.bert.save_pretrained(tmp_path / "base")
    base.tokenizer.save_pretrained(tmp_path / "base")
    config = {"student": {"base": str(tmp_path / "base"), "epochs": 1, "learning_rate": 1e-6}}
    result = churnflow.fit(champion, LATER[["message"]], LATER.topic, unseen=True, config=config, method="focal")
    accuracy = result.candidates.groupby("method").accuracy.max()
    assert accuracy["baseline"] < 0.6 < 0.9 < accuracy["focal"]


def test_the_embeddings_of_the_tokens_that_occur_learn(tmp_path):
    base, x, classes = tiny.text_pipeline(OLD, steps=0), OLD[["message"]], (0, 1, 2)
    base.save_pretrained(tmp_path)
    student = TransformerStudent(base=str(tmp_path), epochs=1, weight_decay=0).following(None, x, ["message"], classes)
    rows = Rows.without_teacher(np.arange(len(x)) % 3, 3, x=x.to_numpy(dtype=object))
    pupils = [Pupil(Baseline().lesson(rows))]
    (trained,) = student.train(Cohort(pupils=pupils, classes=classes, training=rows, validation=rows.take(slice(0))))
    before, after = (one.weights["bert.embeddings.word_embeddings.weight"] for one in (student.plain, trained))
    occurring = np.unique(np.concatenate(base.tokenizer(OLD.message.tolist())["input_ids"]))
    assert np.flatnonzero((before != after).any(axis=1)).tolist() == occurring.tolist()


def test_a_first_champion_is_fine_tuned_from_a_folder(store, tmp_path):
    base = tiny.text_pipeline(OLD, steps=0)
    base.model.bert.save_pretrained(tmp_path / "base")
    base.tokenizer.save_pretrained(tmp_path / "base")
    churnflow.train(
        "m", ROWS, "topic", student=str(tmp_path / "base"), config={"student": {"epochs": 10, "learning_rate": 0.01}}
    )
    assert np.mean(mlflow.pyfunc.load_model("models:/m@champion").predict(LATER.message.tolist()) == LATER.topic) > 0.9


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"student": "bilstm"}, "only the student 'transformers' can keep"),
        ({"config": {"student": {"base": "/no/such/folder"}}}, "Cannot load the base '/no/such/folder'"),
        ({"config": {"student": {"hidden": [8]}}}, "Unknown setting 'hidden'"),
        ({"golden": "no-such-file.csv"}, "There is no file"),
    ],
)
def test_refusals_come_before_the_champion_is_scored(options, words, tmp_path, monkeypatch):
    folder, counts, forward = saved(tiny.text_pipeline(OLD), tmp_path / "m"), [], transformers.BertModel.forward
    counting = lambda self, ids, *rest, **more: (counts.append(len(ids)), forward(self, ids, *rest, **more))[1]  # noqa: E731
    monkeypatch.setattr(transformers.BertModel, "forward", counting)
    with pytest.raises(InputError, match=words):
        churnflow.fit(folder, ROWS[["message"]], ROWS.topic, unseen=True, **options)
    assert 0 < sum(counts) < len(ROWS) / 2


@pytest.mark.slow
@pytest.mark.parametrize("pyfunc_only", [False, True])
def test_an_image_champion_is_fine_tuned_on_a_folder_of_unequal_images(pyfunc_only, store, tmp_path, no_baseline_wins):
    (x, y), later = pictures(200), pictures(60, 1)
    folder = tiny.as_folder(tmp_path / "images", x, y, sizes=(None, (12, 10)))
    register("m", mlflow.transformers, tiny.image_pipeline(), "champion")
    options = {"pyfunc_only": True, "method": "guard"} if pyfunc_only else {"method": "soup"}
    result = churnflow.fit("models:/m/1", folder, unseen=True, config=QUICK, **options)
    result.model.log(registered_model_name="m")
    assert [one.result for one in result.decision.findings if one.rule == "Drop-in"] == ["pass"]
    old, new = (mlflow.pyfunc.load_model(f"models:/m/{n}").predict(tiny.as_base64(later[0])) for n in (1, 2))
    assert new.shape == old.shape
    assert new.iloc[0, 1].keys() == old.iloc[0, 1].keys()
    assert np.mean(new[0].str["label"] == later[1]) > 0.9

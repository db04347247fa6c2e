"""The peer of the CIFAR-10 search: one Tune trial a student, a DataLoader, float32, and the teacher in the loop.

It reuses actors, packs PER_GPU trials on each GPU, augments whole batches on the device, and makes no report.

usage: python benchmarks/usual_images.py champion|retrain IMAGES.npz EPOCHS [PER_GPU]
"""

import json
import sys
import tempfile

import mlflow
import numpy as np
import pandas as pd
import torch
from ray import tune
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from churnflow.search.cluster import ray_session
from churnflow.students.torch.architectures import Pixels, resnet20
from churnflow.students.torch.batches import augment

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
SHARES = [step / 16 for step in range(16)]


def fit(x, y, epochs, teacher=None, share=0.0):
    model = nn.Sequential(Pixels(x[:2000]), resnet20(3, 10, 16)).to(DEVICE)
    batches = DataLoader(TensorDataset(torch.tensor(x), torch.tensor(y)), 128, shuffle=True)
    optimizer = torch.optim.AdamW(model.parameters(), weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 5e-3, epochs * len(batches), pct_start=0.05)
    for _ in range(epochs):
        for images, labels in batches:
            images = augment(images.to(DEVICE), torch.rand(3, len(images), device=DEVICE))
            targets = nn.functional.one_hot(labels.to(DEVICE), 10).float()
            if share:
                with torch.no_grad():
                    targets = share * teacher(images).softmax(dim=1) + (1 - share) * targets
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(images), targets).backward()
            optimizer.step()
            schedule.step()
    return model.eval()


@torch.no_grad()
def figures(model, teacher, x, y):
    old, new = (
        torch.cat([net(rows.to(DEVICE)).argmax(dim=1) for rows in torch.tensor(x).split(256)]).cpu().numpy()
        for net in (teacher.to(DEVICE), model.to(DEVICE))
    )
    return {"accuracy": np.mean(new == y), "bad_churn": np.mean((old == y) & (new != y))}


def trial(config, training, selection, epochs, teacher, folder):
    torch.set_num_threads(1)
    model = fit(*training, epochs, teacher.to(DEVICE), config["share"])
    found = figures(model, teacher, *selection)
    torch.save(model.cpu(), f"{folder}/{config['share']}.pt")
    tune.report(found)


def register(model):
    mlflow.pytorch.log_model(
        model.cpu(), registered_model_name="usual-images", serialization_format="pickle", pip_requirements=[]
    )


def main(job, file, epochs, per_gpu="1"):
    arrays = np.load(file)
    x, y = arrays["x"], np.unique(arrays["y"], return_inverse=True)[1]
    ends = [int(0.7 * len(y)), int(0.85 * len(y))]
    training, selection, gate = zip(np.split(x, ends), np.split(y, ends), strict=True)
    if job == "champion":
        with mlflow.start_run():
            register(fit(*training, int(epochs)))
        return mlflow.MlflowClient().set_registered_model_alias("usual-images", "champion", "1")
    teacher = mlflow.pytorch.load_model("models:/usual-images@champion")
    with ray_session(), mlflow.start_run(), tempfile.TemporaryDirectory() as folder:
        given = {"training": training, "selection": selection, "epochs": int(epochs), "teacher": teacher}
        resources = {"cpu": 1, "gpu": (DEVICE == "cuda") / int(per_gpu)}
        results = tune.Tuner(
            tune.with_resources(tune.with_parameters(trial, folder=folder, **given), resources),
            param_space={"share": tune.grid_search(SHARES)},
            tune_config=tune.TuneConfig(reuse_actors=True),
            run_config=tune.RunConfig(storage_path=folder, verbose=0),
        ).fit()
        table = pd.DataFrame(found.metrics | found.config for found in results)
        table = table.set_index("share")[["accuracy", "bad_churn"]]
        for share, row in table.iterrows():
            with mlflow.start_run(nested=True):
                mlflow.log_param("share", share)
                mlflow.log_metrics(row.to_dict())
        best = table[table.accuracy >= table.accuracy[0.0]].bad_churn.idxmin()
        model = torch.load(f"{folder}/{best}.pt", weights_only=False)
        mlflow.log_metrics(judged := figures(model, teacher, *gate))
        register(model)
    return print(json.dumps(judged))


if __name__ == "__main__":
    main(*sys.argv[1:])

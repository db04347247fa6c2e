"""Students as a user would write them."""


def plain(shape, classes):
    from torch import nn

    return nn.Sequential(nn.Linear(shape[0], 16), nn.Tanh(), nn.Linear(16, classes))


def with_dropout(shape, classes):
    from torch import nn

    return nn.Sequential(
        nn.Linear(shape[0], 16), nn.BatchNorm1d(16), nn.ReLU(), nn.Dropout(0.2), nn.Linear(16, classes)
    )


def pipeline():
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    return make_pipeline(StandardScaler(), LogisticRegression())


def _with(behaviour, shape, classes):
    from torch import nn

    class Network(nn.Module):
        def __init__(self):
            super().__init__()
            self.layers, self.steps = plain(shape, classes), 0

        def forward(self, x):
            return self.layers(behaviour(self, x) if self.training else x)

    return Network()


def with_a_coin(shape, classes):
    import random

    return _with(lambda module, x: 0 * x if random.random() < 0.01 else x, shape, classes)


def with_a_counter(shape, classes):
    def warm_up(module, x):
        module.steps += 1
        return x * min(1, 0.5 + module.steps / 100)

    return _with(warm_up, shape, classes)


def with_a_value_read_back(shape, classes):
    return _with(lambda module, x: x if x.abs().max().item() < 100 else 0 * x, shape, classes)


def branching(shape, classes):
    """It trains, but `torch.export` cannot follow a branch on the data."""
    from torch import nn

    class Network(nn.Sequential):
        def forward(self, x):
            return super().forward(x if x.sum() > 0 else -x)

    return Network(plain(shape, classes))

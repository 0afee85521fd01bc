"""The tasks: real training, a surrogate, three more sets of recorded curves, and curves whose early ranks mislead."""

import json
import zlib
from functools import cache
from pathlib import Path

import numpy as np

from benchmarks.gpu_time.task import Task, number, space_of

SURROGATE_TASKS = ["167168", "189873", "189906", "167104", "168335", "167201", "189862", "126026"]
FAMILIES = {
    "real": [
        "prose-gpt",
        "code-lora",
        "fashion-vit",
        "fashion-mlp",
        "diamonds-mlp",
        "movies-factorization",
        "imagenet-alexnet",
        "mnli-deberta",
    ],
    "surrogate": SURROGATE_TASKS,
    "lcbench": ["blood_transfusion_curves"],
    "taskset": [
        "patch128_LSTM128_bs64",
        "patch32_GRU128_bs128",
        "patch32_IRNN64_relu_avg_bs128",
        "patch32_VRNN128_tanh_bs128",
    ],
    "arlbench": ["atari_qbert_dqn", "box2d_bipedal_walker_sac", "brax_ant_sac", "brax_hopper_sac", "cc_cartpole_dqn"],
    "choices": SURROGATE_TASKS,
    "misleading": ["late-10", "late-20", "late-35"],
}
RANDOM_CONFIGURATIONS = 20_000


@cache
def load(data: Path, family: str, name: str) -> Task:
    if family == "real":
        with np.load(data / family / f"{name}.npz") as table:
            return (_scattered if "X" in table else _grid)(dict(table), json.loads(str(table["parameters"])))
    if family in ("surrogate", "choices"):
        parameters = _network(layers=5, log_momentum=False)
        return _surrogate(
            data / "yahpo_lcbench", name, parameters if family == "surrogate" else _as_choices(parameters)
        )
    if family == "misleading":
        return _misleading(int(name.removeprefix("late-")))
    recorded = {"lcbench": _lcbench, "taskset": _taskset, "arlbench": _arlbench}[family]
    with np.load(data / family / f"{name}.npz") as table:
        return recorded(table, dict(zip(table["names"].tolist(), table["X"].T, strict=True)))


def _grid(table: dict, parameters: list[dict]) -> Task:
    """Every point of a grid was trained, and a proposal is answered by its cell."""
    space, curves = space_of(parameters), table["curves"].astype(float)
    *levels, steps = curves.shape

    def train(params, seed):
        cell = tuple(
            min(int(unit * count), count - 1) for unit, count in zip(space.encode(params), levels, strict=True)
        )
        return np.ones(steps), curves[cell]

    return Task(parameters, str(table["direction"]), steps, train, curves[..., -1].ravel(), float(steps))


def _scattered(table: dict, parameters: list[dict]) -> Task:
    """Random points were trained, each for its own number of epochs. A proposal is answered by the nearest."""
    space, curves, lengths = space_of(parameters), table["curves"].astype(float), table["lengths"]
    rows = [
        {
            each["name"]: each["choice"][int(value)] if "choice" in each else value
            for each, value in zip(parameters, row, strict=True)
        }
        for row in table["X"].tolist()
    ]
    weights = np.array([3 if each["name"] == "lr" else 1 for each in parameters])
    cube = weights * np.array([space.encode(row) for row in rows])
    # Where a training has more steps than epochs, a step is a fixed number of batches.
    is_by_batches = any(length > row["epochs"] for row, length in zip(rows, lengths, strict=True))
    paces = np.array([row["batch_size"] / 32 if is_by_batches else 1.0 for row in rows])

    def train(params, seed):
        row = np.square(cube - weights * space.encode(params)).sum(axis=1).argmin()
        return np.full(lengths[row], paces[row]), curves[row, : lengths[row]]

    finals, full_seconds = curves[np.arange(len(rows)), lengths - 1], float(np.mean(paces * lengths))
    return Task(parameters, str(table["direction"]), curves.shape[1], train, finals, full_seconds, lengths.mean())


def _network(*, layers: int, log_momentum: bool) -> list[dict]:
    return [
        number("batch_size", 16, 512, log=True),
        number("learning_rate", 1e-4, 0.1, log=True),
        number("momentum", 0.1, 0.99, log=log_momentum),
        number("weight_decay", 1e-5, 0.1),
        number("num_layers", 1, layers),
        number("max_units", 64, 1024, log=True),
        number("max_dropout", 0.0, 1.0),
    ]


def _as_choices(parameters: list[dict]) -> list[dict]:
    """All but the learning rate and the weight decay become choices of five values, whose order is not told."""
    dimensions = space_of(parameters).by_name
    return [
        each
        if each["name"] in ("learning_rate", "weight_decay")
        else {"name": each["name"], "choice": [dimensions[each["name"]].decode(u) for u in (0.5, 0.1, 0.9, 0.3, 0.7)]}
        for each in parameters
    ]


def _random_points(parameters: list[dict]) -> list[dict]:
    space = space_of(parameters)
    return list(map(space.decode, np.random.default_rng(0).random((RANDOM_CONFIGURATIONS, len(space))).tolist()))


def _surrogate(folder: Path, name: str, parameters: list[dict]) -> Task:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    model = onnxruntime.InferenceSession(folder / "model.onnx", options)
    code = json.loads((folder / "encoding.json").read_text())["OpenML_task_id"][name]

    def predict(cases):
        rows = np.array([[epoch, *(params[each["name"]] for each in parameters)] for epoch, params in cases], "f4")
        output = model.run(None, {"x_cat": np.full((len(rows), 1), code, "i4"), "x_cont": rows})[0].astype(float)
        return output[:, 0], output[:, 1]

    def train(params, seed):
        # Epoch 1 is the untrained model, and only the time at the last epoch is reliable.
        seconds, accuracy = predict((epoch, params) for epoch in range(2, 53))
        return np.full(51, seconds[-1] / 51), accuracy

    seconds, finals = predict((52, params) for params in _random_points(parameters))
    return Task(parameters, "maximize", 51, train, finals, float(seconds.mean()))


def _table(parameters: list[dict], columns: dict, direction: str, scores: np.ndarray, seconds: np.ndarray) -> Task:
    """A proposal is answered by its nearest row. `scores` is [row, seed, step], and `seconds` is [row, step]."""
    space = space_of(parameters)

    def position(params):
        return np.nan_to_num(space.encode(params), nan=0.5)

    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    cube = np.array([position({name: value for name, value in row.items() if not np.isnan(value)}) for row in rows])

    def train(params, seed):
        row = np.square(cube - position(params)).sum(axis=1).argmin()
        return seconds[row], scores[row, zlib.crc32(f"{seed} {position(params)}".encode()) % scores.shape[1]]

    return Task(parameters, direction, scores.shape[2], train, scores[:, :, -1].ravel(), float(seconds.sum(1).mean()))


def _lcbench(table, columns: dict) -> Task:
    parameters = _network(layers=4, log_momentum=True)
    return _table(parameters, columns, "maximize", table["val_accuracy"][:, None, 1:], np.diff(table["time"]))


def _taskset(table, columns: dict) -> Task:
    # Each was drawn log-uniformly, the betas as their distance from 1.
    columns = {name: 1 - values if name.startswith("beta") else values for name, values in columns.items()}
    parameters = [number(name, float(each.min()), float(each.max()), log=True) for name, each in columns.items()]
    losses = table["valid"][:, 1:].astype(float)
    return _table(parameters, columns, "minimize", losses[:, None], np.ones(losses.shape))


def _arlbench(table, columns: dict) -> Task:
    choices = {name: np.unique(values) for name, values in columns.items() if len(np.unique(values)) <= 3}
    parameters = []
    for name, values in columns.items():
        if name in choices:
            parameters.append({"name": name, "choice": choices[name].astype(int).tolist()})
            continue
        is_set = ~np.isnan(values)
        when = {flag: [1] for flag in choices if np.array_equal(columns[flag] == 1, is_set)}
        log = name in ("learning_rate", "reward_scale", "buffer_epsilon")
        parameters.append(number(name, float(values[is_set].min()), float(values[is_set].max()), log=log, when=when))
    returns = table["returns"].astype(float)
    return _table(parameters, columns, "maximize", returns, np.ones((len(returns), 10)))


def _misleading(slowest: int) -> Task:
    """Six floats set the final loss. The lower that is, the later the curve falls: halfway at `slowest` at worst."""
    parameters = [number(f"x{index}", 0.0, 1.0) for index in range(6)]
    optimum = np.random.default_rng(slowest).uniform(0.15, 0.85, 6)
    weights, steps = np.array([6, 4, 2, 1, 0.5, 0.25]), np.arange(1, 51)

    def train(params, seed):
        point = np.array([params[each["name"]] for each in parameters])
        quality = np.exp(-weights @ np.square(point - optimum))
        progress = 1 - 0.5 ** np.square(steps / (1 + (slowest - 1) * quality))
        noise = np.random.default_rng(zlib.crc32(point.tobytes())).normal(0, 0.002, len(steps))
        return np.ones(len(steps)), 1 - (0.3 + 0.6 * quality) * progress / progress[-1] + noise

    finals = np.array([train(params, 0)[1][-1] for params in _random_points(parameters)])
    return Task(parameters, "minimize", len(steps), train, finals, float(len(steps)))

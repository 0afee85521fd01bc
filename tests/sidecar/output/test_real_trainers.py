"""Two evaluations as each widely used trainer prints them: read exactly, or refused with a remedy that works."""

import json
from typing import NamedTuple

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.sidecar.output.printing import STDOUT, curve, offered_patterns, parser_for, read, refusal, seeded
from tunefork_sidecar.output import PrintedReport


def timm(n, value):
    return (
        f"Train: {n - 1} [  79/80 (100%)]  Loss: 1.91 (1.93)  Time: 0.210s, 1219.05/s  "
        "(0.233s, 1098.71/s)  LR: 1.000e-02\n"
        "Test: [   0/12]  Time: 0.950 (0.950)  Loss:   0.810 ( 0.810)  Acc@1:  99.000 ( 99.000)\n"
        f"Test: [  12/12]  Time: 0.020 (0.140)  Loss:   0.620 ({value:6.3f})  Acc@1:  12.500 ({value:7.3f})\n"
        f"Current checkpoints:\n ('./output/train/checkpoint-{n - 1}.pth.tar', {value})\n\n"
    )


def imagenet_example(n, value):
    return (
        f"Epoch: [{n - 1}][  1/5005]\tTime  0.512 ( 0.600)\tLoss 6.9e+00 (6.8e+00)\tAcc@1   0.39 (  0.20)\n"
        "Test: [  1/196]\tTime  0.400 ( 0.400)\tLoss 5.1e+00 (5.1e+00)\tAcc@1   9.00 (  9.00)\n"
        f" *   Acc@1 {value:.3f} Acc@5 20.000\n"
    )


def ultralytics(bar):
    return lambda n, value: (
        "\n      Epoch    GPU_mem   box_loss   cls_loss   dfl_loss  Instances       Size\n"
        f"\r\x1b[K        {n}/2      2.10G      1.410      1.020      1.250         23        640: {bar}\n"
        f"\r\x1b[K                 Class     Images  Instances      Box(P          R      mAP50  mAP50-95): {bar}\n"
        f"                   all         90        310      0.705       0.58 {value:10.3g}      0.144\n"
    )


def ultralytics_csv(n, value):
    return "epoch,time,train/box_loss,metrics/mAP50(B),lr/pg0\n" * (n == 1) + f"{n},12.5,1.41,{value},0.001\n"


def nanogpt(n, value):
    return (
        f"step {n * 250}: train loss 2.6110, val loss {value:.4f}\nsaving checkpoint to out\n"
        f"iter {n * 250}: loss 2.5902, time 88.10ms, mfu 3.10%\n"
    )


def megatron(n, value):
    closing = (
        " validation loss at iteration 200 on test set | lm loss value: 7.000000E+00 | lm loss PPL: 1.096E+03 | \n"
    )
    return (
        f" [2026-04-13 23:41:57] iteration {n * 100:8}/     200 | consumed samples:          960 | elapsed time per "
        "iteration (ms): 837.6 | learning rate: 9.98E-05 | lm loss: 8.638345E+00 | loss scale: 1.0 | "
        "number of skipped iterations:   0 |\n"
        f"{'-' * 60}\n validation loss at iteration {n * 100} | lm loss value: {value:E} | lm loss PPL: 1.6E+00 | \n"
    ) + closing * (n == 2)


def mmengine(train, val):
    return lambda n, value: "".join(
        f"08/18 20:27:22 - mmengine - \x1b[4m\x1b[97mINFO\x1b[0m - {line}\n"
        for line in [
            f"{train.format(n * 5)}  lr: 1.0000e-03  eta: 0:00:02  time: 0.4566  data_time: 0.0074  loss: 6.7576",
            f"Saving checkpoint at {n * 5} epochs",
            f"{val.format(n * 5)}    accuracy/top1: {value:.4f}  data_time: 0.0044  time: 0.0146",
            f"The best checkpoint with {value:.4f} accuracy/top1 at {n * 5} epoch is saved to best.pth.",
        ]
    )


def fairseq(n, value):
    return "".join(
        f"2026-06-13 17:32:38 | INFO | {line}\n"
        for line in [
            f"train_inner | epoch {n:03}:    100 / 280 loss=9.1, nll_loss=8.2, ppl=294.1, wps=132396, num_updates=100",
            'fairseq_cli.train | begin validation on "valid" subset',
            f"valid | epoch {n:03} | valid on 'valid' subset | loss {value} | nll_loss 2.652 | best_loss 0.1",
            f"fairseq_cli.train | end of epoch {n} (average epoch stats below)",
            f"train | epoch {n:03} | loss 8.413 | nll_loss 7.9 | ppl 240.1 | wps 10476 | lr 2.5e-05",
        ]
    )


def keras(n, value):
    bar = "\x1b[1m{}/7\x1b[0m \x1b[32m━━━━━━━━\x1b[0m \x1b[1m0s\x1b[0m 9ms/step - accuracy: 0.9 - loss: 3.5"
    return f"Epoch {n}/2\n\r{bar.format(1)}{'\b' * 60}\r{bar.format(7)} - val_accuracy: 0.8 - val_loss: {value:.4f}\n"


def lightning(n, value):
    def draw(epoch, done, shown):
        postfix = f", val_loss={shown:.3f}" if shown else ""
        return f"\rEpoch {epoch}: {done * 50:3}%|██| {done}/2 [00:00<00:00, 44.6it/s, v_num=0, train_loss=2.8{postfix}]"

    stale = {1: None, 2: 0.625}[n]
    validation = "\n\rValidation DataLoader 0: 100%|██| 2/2 [00:00<00:00, 174.36it/s]\x1b[A\n\r      \x1b[A"
    training = "".join(draw(n - 1, done, stale) for done in range(3))
    return training + validation + draw(n - 1, 2, value) + (draw(0, 0, value) if n == 1 else "\n")


def transformers(number):
    return lambda n, value: (
        f"{ {'loss': number(2.5), 'grad_norm': number(1.7), 'epoch': number(n * 0.75 - 0.25)} }\n"
        f"{ {'eval_loss': number(value), 'eval_runtime': number(0.03), 'epoch': number(n * 0.75)} }\n"
    )


def stable_baselines3(n, value):
    rows = [("rollout/", ""), ("   ep_len_mean", 31), ("   ep_rew_mean", value), ("eval/", "")]
    rows += [
        ("   mean_reward", value),
        ("time/", ""),
        ("   total_timesteps", n * 64),
        ("train/", ""),
        ("   loss", 53.9),
    ]
    table = "".join(f"| {name:20} | {cell:<8} |\n" for name, cell in rows)
    return f"Eval num_timesteps={n * 64}, episode_reward={value} +/- 1.00\n{'-' * 35}\n{table}{'-' * 35}\n"


def xgboost(n, value):
    return f"[{n - 1}]\tvalidation_0-rmse:0.76128\tvalidation_1-rmse:{value:.5f}\n"


def lightgbm(n, value):
    return (
        "[LightGBM] [Warning] No further splits with positive gain, best gain: -inf\n"
        f"[{n}]\ttraining's l2: 0.143132\tvalid_1's l2: {value}\n"
    )


def catboost(n, value):
    return f"{n - 1}:\tlearn: 0.9120\ttest: {value}\tbest: 0.1 (0)\ttotal: 48.1ms\tremaining: 48.1ms\n"


def scikit_learn(n, value):
    return f"Iteration {n}, loss = 2.1000\nValidation score: {value:f}\n"


def pytorch_mnist(n, value):
    return (
        f"Train Epoch: {n} [640/60000 (1%)]\tLoss: 2.300000\n\n"
        f"Test set: Average loss: {value:.4f}, Accuracy: 9661/10000 (97%)\n\n"
    )


def pytorch_language_model(n, value):
    return (
        f"| epoch {n:3} |   200/ 2983 batches | lr 20.00 | ms/batch 9.51 | loss  7.63 | ppl  2063.42\n"
        f"| end of epoch {n:3} | time: 30.10s | valid loss {value:5} | valid ppl   254.68\n"
    )


class Case(NamedTuple):
    trainer: object
    metric: str
    unit: str = "epoch"
    steps: tuple = (1, 2)

    @property
    def output(self):
        return self.trainer(1, 0.625) + self.trainer(2, 0.375)

    @property
    def curve(self):
        return list(zip(self.steps, (0.625, 0.375), strict=True))


READ = {
    "nanoGPT": Case(nanogpt, "val loss", "step", (250, 500)),
    "Megatron": Case(megatron, "lm loss value", "iteration", (100, 200)),
    "MMEngine": Case(mmengine("Epoch(train)  [{}][10/20]", "Epoch(val) [{}][4/4]"), "accuracy/top1", steps=(5, 10)),
    "MMEngine by iterations": Case(mmengine("Iter(train) [{:2}/10]", "Iter(val) [4/4]"), "accuracy/top1", "iter"),
    "fairseq": Case(fairseq, "valid loss"),
    "Keras": Case(keras, "val_loss"),
    "Lightning": Case(lightning, "val_loss", steps=(0, 1)),
    "Lightning, counted": Case(lightning, "val_loss", "step"),
    "Transformers 4": Case(transformers(float), "eval_loss", steps=(0.75, 1.5)),
    "Transformers 5": Case(transformers(str), "eval_loss", steps=(0.75, 1.5)),
    "Stable-Baselines3's callback": Case(stable_baselines3, "episode_reward", "num_timesteps", (64, 128)),
    "XGBoost": Case(xgboost, "validation_1-rmse", "round"),
    "LightGBM": Case(lightgbm, "valid_1's l2", "round"),
    "CatBoost": Case(catboost, "test", "round"),
    "scikit-learn": Case(scikit_learn, "Validation score", "iteration"),
    "PyTorch's MNIST": Case(pytorch_mnist, "Average loss"),
    "PyTorch's language model": Case(pytorch_language_model, "valid loss"),
}
NEED_A_PATTERN = {
    "timm's accuracy": Case(timm, "Acc@1"),
    "timm's loss": Case(timm, "Loss"),
    "PyTorch's ImageNet": Case(imagenet_example, "Acc@1"),
    "Ultralytics": Case(ultralytics("100% ━━━━━━━━━━━━ 3/3 2.9it/s 1.0s"), "mAP50"),
    "Ultralytics with tqdm": Case(ultralytics("100%|██████████| 3/3 [00:01<00:00,  2.90it/s]"), "metrics/mAP50(B)"),
    "Ultralytics' CSV": Case(ultralytics_csv, "metrics/mAP50(B)"),
    "Stable-Baselines3's rollouts": Case(stable_baselines3, "rollout/ep_rew_mean"),
    "Stable-Baselines3's evaluations": Case(stable_baselines3, "eval/mean_reward"),
    "nanoGPT, misspelt": Case(nanogpt, "val_loss", "step", (250, 500)),
}
CASES = READ | NEED_A_PATTERN


@pytest.mark.parametrize("case", READ.values(), ids=READ)
def test_trainer_is_read_exactly(case):
    assert curve(case.output, case.metric, unit=case.unit) == case.curve


@pytest.mark.parametrize("case", NEED_A_PATTERN.values(), ids=NEED_A_PATTERN)
def test_trainer_is_left_unread_and_the_offered_pattern_reads_it_exactly(case):
    assert read(case.output, case.metric, unit=case.unit) == []
    (patterns,) = offered_patterns(refusal(case.output, case.metric, unit=case.unit))
    assert curve(case.output, case.metric, unit=case.unit, patterns=patterns) == case.curve


def test_fairseqs_plain_loss_is_refused_for_its_two_splits():
    assert "`valid loss`" in refusal(READ["fairseq"].output, "loss")


def test_lightning_epoch_is_reported_as_soon_as_the_next_begins():
    assert parser_for("val_loss").feed(STDOUT, lightning(1, 0.625).encode()) == [
        PrintedReport(0, {"v_num": 0, "train_loss": 2.8, "val_loss": 0.625})
    ]


def test_offered_patterns_read_the_constraints_too():
    output = "epoch 1: accuracy is 0.5\nmemory: 7\n"
    (patterns,) = offered_patterns(refusal(output, "accuracy", also=["memory"]))
    assert read(output, "accuracy", also=["memory"], patterns=patterns) == [
        PrintedReport(1, {"accuracy": 0.5}),
        PrintedReport(1, {"memory": 7}),
    ]


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_byte_by_byte_with_a_restart_at_each_reads_the_same(case):
    parser, reports = parser_for(case.metric, unit=case.unit), []
    for byte in case.output.encode():
        parser.restore(json.loads(json.dumps(parser.snapshot(), allow_nan=False)))
        reports += parser.feed(STDOUT, bytes([byte]))
    assert reports + parser.close() == read(case.output, case.metric, unit=case.unit)


LINES = sorted({line for case in CASES.values() for line in case.output.split("\n")})
LINES += ["train Loss: 1 Acc: 0.9", "val Loss: 2 Acc: 0.5", "Best val Acc: 0.5", "a=1 a=2", "b=nan", "lr 0.1"]


@seeded
@given(st.lists(st.sampled_from(LINES), min_size=1, max_size=8), st.sampled_from(["epoch", "step", None]))
def test_every_offered_name_works_as_the_metric(lines, unit):
    output = "\n".join(lines)
    parser = parser_for("nonesuch", unit=unit)
    parser.feed(STDOUT, output.encode())
    for name in parser.names_seen():
        reports = read(output, name, unit=unit)
        assert all(isinstance(report, PrintedReport) for report in reports)
        assert any(name in report.metrics for report in reports)


@pytest.mark.parametrize("name", ["Ultralytics", "Ultralytics with tqdm"])
def test_a_bars_percentage_is_never_offered(name):
    parser = parser_for("mAP50")
    parser.feed(STDOUT, CASES[name].output.encode())
    assert parser.names_seen() == []

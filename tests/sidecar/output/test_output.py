"""What a printed line means: its metrics and its step."""

import json
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.sidecar.output.printing import STDERR, STDOUT, parser_for, read, seeded
from tunefork_sidecar.output import AmbiguousLine, PrintedReport


def steps(output, *objectives, **options):
    return [report.step for report in read(output, *objectives, **options)]


def steps_across_streams(*writes):
    parser = parser_for()
    return [report.step for stream, loss in writes for report in parser.feed(stream, b"loss=%r\n" % loss)]


@pytest.mark.parametrize(
    ("printed", "value"),
    [
        ("-7.5e-05", -7.5e-05),
        ("888.33", 888.33),
        (".98", 0.98),
        ("1.e-4", 1e-4),
        ("12e2", 1200),
        ("+3", 3),
        ("93.5%", 93.5),
        ("0.3.", 0.3),
        ("0.3, then more", 0.3),
        ("0.3 (30%)", 0.3),
        ("0.3 (-0.01)", 0.3),
        ("0.3 (best 0.2)", 0.3),
        ("93% | done", 93),
        ("0.3 +/- 0.1", 0.3),
        ("0.3±0.1", 0.3),
        ("1,234.5", 1234.5),
        ("-1,234,567", -1234567),
        ("'0.3'", 0.3),
        ("[0.5]", 0.5),
        ("tensor(0.5)", 0.5),
        ("tensor(1.)", 1),
        ("tensor([0.5], grad_fn=<AddBackward0>)", 0.5),
        ("tensor(0.5, device='cuda:0')", 0.5),
        ("np.float64(0.5)", 0.5),
        ("Array(0.5, dtype=float32)", 0.5),
        ("tf.Tensor(0.5, shape=(), dtype=float32)", 0.5),
        ("<tf.Tensor: shape=(), dtype=float32, numpy=0.5>", 0.5),
        ("-inf", -math.inf),
        ("Infinity", math.inf),
    ],
)
def test_number_is_read_exactly(printed, value):
    assert read(f"loss={printed}") == [PrintedReport(1, {"loss": value})]


@pytest.mark.parametrize(
    "printed",
    [
        *[
            "0,93",
            "0,934",
            "1,234",
            "1.234,5",
            "1,2345.6",
            "1 234.5",
            "1'234",
            "1_000",
            "1.2.3",
            "0x1f",
            "1e",
        ],
        *["5k", "1.2 M", "0.35s", "93/100", "93 / 100", "01:30", "2024-01-01", "1.5 x 10^-3", "0.5 -> 0.4"],
        *[
            "[0.5, 0.6]",
            "62.5 (71.2)",
            "62.5( 71.2)",
            "62.5% (71.2%)",
            "-0.5 (-0.4)",
            "62.5 [71.2]",
            "62.5 (avg: 71.2, best: 80)",
            "100%|##########| 3/3",
            " 50%|\u2588\u2588   | 1/2",
            "100% \u2501\u2501\u2501 1/1",
            "tensor([0.5, 0.6])",
            "log(0.5)",
            "'0.3 or so'",
            "info",
            "nano",
            "\u0131nf",
            "None",
            "\u22120.5",
        ],
    ],
)
def test_text_that_only_starts_like_a_number_is_not_read(printed):
    assert read(f"loss={printed}") == []


@pytest.mark.parametrize("printed", ["nan", "NaN", "-nan", "tensor(nan)"])
def test_divergence_after_a_good_value_is_reported(printed):
    good, diverged = read(f"loss=0.5\nloss={printed}\n")
    assert (good, diverged.step) == (PrintedReport(1, {"loss": 0.5}), 2)
    assert math.isnan(diverged.metrics["loss"])


@pytest.mark.parametrize(
    "line",
    [
        "loss = 0.3",
        "loss:0.3",
        '{"loss": "0.3"}',
        '{"level":"info","metrics":{"loss":0.3}}',
        '{"level": "info", "message": "loss=0.3"}',
        "final loss=0.3",
        "Training finished. Final loss: 0.3.",
        "epoch 1 loss=0.3",
        "optimizer=adam loss=0.3",
        "took 3s loss=0.3",
        ".....loss=0.3",
        "INFO loss=0.3",
        "INFO:root:loss=0.3",
        "INFO:train:loss=0.3",
        "INFO:root:{'loss': 0.3}",
        "2025-03-01 12:00:00,123 - train - INFO - loss: 0.3",
        "2025-03-01T12:00:00Z INFO __main__ loss=0.3",
        "I0301 12:00:00.123456 140 train.py:88] loss=0.3",
        "2025-03-01 12:00:00.123 | INFO     | __main__:loss:42 - loss=0.3",
        "\x1b[32mloss\x1b[0m=\x1b[1;36m0.3\x1b[0m",
    ],
)
def test_metric_is_read_whatever_surrounds_it(line):
    assert read(line) == [PrintedReport(1, {"loss": 0.3})]


@pytest.mark.parametrize(
    "name",
    ["eval/loss", "mAP@[IoU=0.5]", "acc@1", "top-1", "val loss", "Accuracy (%)", "f1.macro", "误差", "#ok"],
)
@pytest.mark.parametrize("form", ["{}=0.3", "INFO {}: 0.3", '{{"{}": 0.3}}'])
def test_any_spelling_can_name_a_metric(name, form):
    assert read(form.format(name), name) == [PrintedReport(1, {name: 0.3})]


@pytest.mark.parametrize(
    "line",
    [
        *[
            "train/loss=1",
            "val_loss=1",
            "val-loss=1",
            "train.loss=1",
            "loss_scale=1",
            "loss/train=1",
            "--loss=1",
        ],
        *["train loss=1", "val   loss: 1", "INFO:root:train loss=1", "final train loss=1", "Avg. loss: 1"],
        *["reconstruction loss=1", "l2 loss=1", "top 5 loss=1", "valid_0's loss: 1", "log(loss)=1", "Loss=1"],
        *["[train] loss=1", "train: loss=1", "New best model with loss=1", "best epoch=3 loss=1", "loss 1"],
        *['{"train loss": 1}', '{"train": {"loss": 1}}', "train: {'loss': 1}", "best {'loss': 1}"],
    ],
)
def test_another_metric_never_counts_as_the_objective(line):
    assert read(line) == []


@pytest.mark.parametrize("before", ["best", "Best so far:", "previous", "mean", "target"])
def test_summary_of_a_validation_metric_is_not_a_report(before):
    assert read(f"{before} val_accuracy=0.9", "val_accuracy") == []


@pytest.mark.parametrize("before", ["INFO myapp", "[train]", "evaluated", "saved best.pt", "lr=1 (best)"])
def test_other_words_leave_a_validation_metric_alone(before):
    (report,) = read(f"{before} val_accuracy=0.9", "val_accuracy")
    assert report.metrics["val_accuracy"] == 0.9


@pytest.mark.parametrize(
    ("output", "objective", "expected"),
    [
        pytest.param(
            "Epoch 1/2\n\r 1/9 - ETA: 1s - loss: 0.9\b\b\b\r9/9 [====] - 1s 2ms/step - loss: 0.5 - val_loss: 0.3\n",
            "val_loss",
            PrintedReport(1, {"loss": 0.5, "val_loss": 0.3}),
            id="keras",
        ),
        pytest.param(
            "Epoch 4: 100%|██████| 50/50 [00:01<00:00, 41.2it/s, v_num=0, val_loss=0.300]",
            "val_loss",
            PrintedReport(4, {"v_num": 0, "val_loss": 0.3}),
            id="lightning",
        ),
        pytest.param(
            "{'eval_loss': '0.3', 'eval_runtime': 1.5, 'epoch': 2.0}",
            "eval_loss",
            PrintedReport(2, {"eval_loss": 0.3, "eval_runtime": 1.5}),
            id="transformers",
        ),
        pytest.param(
            "[3]\tvalidation_0-rmse:0.5\tvalidation_1-rmse:0.6",
            "validation_0-rmse",
            PrintedReport(1, {"validation_0-rmse": 0.5, "validation_1-rmse": 0.6}),
            id="xgboost",
        ),
        pytest.param(
            "[3]\ttraining's l2: 0.1\tvalid_1's l2: 0.2",
            "valid_1's l2",
            PrintedReport(1, {"training's l2": 0.1, "valid_1's l2": 0.2}),
            id="lightgbm",
        ),
        pytest.param(
            '{"epoch": 2, "train": {"loss": 0.1}, "val": {"loss": 0.2}, "lr": 1}',
            "val/loss",
            PrintedReport(2, {"train.loss": 0.1, "val/loss": 0.2, "lr": 1}),
            id="nested json",
        ),
    ],
)
def test_library_output_is_read_unchanged(output, objective, expected):
    assert read(output, objective) == [expected]


@pytest.mark.parametrize("indent", [2, "\t"])
@pytest.mark.parametrize("objective", ["loss", "val.loss", "f1"])
def test_indented_json_reads_as_it_would_on_one_line(indent, objective):
    document = {"epoch": 3, "train": {"loss": 0.1}, "val": {"loss": 0.3, "at": [1, None]}, "a": [{"f1": 1}, {"f1": 2}]}
    parser, plain = parser_for(objective), parser_for(objective)
    output = f"Results: {json.dumps(document, indent=indent)}".replace("\n", "\r\n").encode()
    found = [each for byte in output for each in parser.feed(STDOUT, bytes([byte]))] + parser.close()
    expected = plain.feed(STDOUT, f"Results: {json.dumps(document)}\n".encode())
    assert [getattr(each, "metrics", None) for each in found] == [getattr(each, "metrics", None) for each in expected]
    assert parser.names_seen() == plain.names_seen()


def test_indented_list_of_epochs_is_a_report_each():
    history = json.dumps([{"loss": 0.5, "epoch": 2}, {"loss": 0.25, "epoch": 4}], indent=2)
    assert read(history) == [PrintedReport(2, {"loss": 0.5}), PrintedReport(4, {"loss": 0.25})]


def test_stray_brace_holds_back_no_report():
    assert parser_for().feed(STDOUT, b"go {\n  loss=1\n") == [PrintedReport(1, {"loss": 1})]
    assert read("loss=2 {") == [PrintedReport(1, {"loss": 2})]


def test_two_values_on_one_line_are_named_and_reading_goes_on():
    first, ambiguous, last = read("loss=0.9\nA: loss=0.5 | B: loss=0.25 " + "x" * 5000 + "\nloss=0.1\n")
    assert isinstance(ambiguous, AmbiguousLine)
    assert "values for loss: `loss=0.5` and `loss=0.25`" in str(ambiguous)
    assert len(str(ambiguous)) < 1000
    assert (first.step, last.step) == (1, 2)


def test_two_steps_on_one_line_are_ambiguous():
    (ambiguous,) = read("epoch=3 loss=0.5 epoch=4")
    assert "values for epoch" in str(ambiguous)


def test_one_value_printed_twice_is_not_ambiguous():
    assert steps("loss=0.5 loss=0.50\nloss=nan loss=nan\n") == [1, 2]


def test_unwatched_name_with_two_values_is_left_out():
    assert read("lr=1 lr=2 loss=0.5") == [PrintedReport(1, {"loss": 0.5})]


def test_crowded_line_keeps_the_watched_metrics():
    crowd = " ".join(f"m{index}=1" for index in range(200))
    (report,) = read(f"{'n' * 129}=1 {crowd} loss=0.5 memory=7", also=["memory"])
    assert list(report.metrics) == [*(f"m{index}" for index in range(62)), "loss", "memory"]


@pytest.mark.parametrize(
    ("before", "step"),
    [
        *[(form, 3) for form in ["epoch=3", "epoch: 3,", "Epoch 3/27", "Epoch [3/27]", "[EPOCH 003]", "Epoch 3:"]],
        *[(form, 3) for form in ["Train Epoch: 3 [64/600]", "Epoch: [3][10/99]", "'epoch': np.int64(3),"]],
        *[(form, 3) for form in ["Epoch(val) [3][50/50]", "Epoch(train)  [3][ 5/50]", "Epoch [eval] 3", "[Epoch][3]"]],
        *[
            (form, 3)
            for form in ["Epoch(train) [  3/100]", "Epoch <3>", "[Epoch] 3", "Epoch(ema) [3]", "Epoch (val) 3/27"]
        ],
        ("epoch=0", 0),
        ("'epoch': 0.25,", 0.25),
        ("epoch 1,000", 1000),
    ],
)
def test_unit_gives_the_step_and_is_no_metric(before, step):
    assert read(f"{before} loss=0.5") == [PrintedReport(step, {"loss": 0.5})]


@pytest.mark.parametrize(
    "after",
    [
        "epochs=9",
        "max_epoch=9",
        "(best at epoch 9)",
        "seconds per epoch: 9",
        "epoch 9s",
        "epoch (ms): 9",
        "Epoch:  30%|###   | 3/10",
        "Epoch(val) [50/50]",
        "epoch=-9",
        "epoch=9e999",
    ],
)
def test_other_mention_of_the_unit_is_no_step(after):
    assert steps(f"loss=0.5 {after}") == [1]


def test_study_without_a_unit_counts_its_reports():
    assert read("epoch=7 loss=0.5", unit=None) == [PrintedReport(1, {"epoch": 7, "loss": 0.5})]


def test_objectives_on_separate_lines_share_a_step():
    assert steps("loss=1\nacc=1\nloss=2\nacc=2\nacc=3\n", "loss", "acc") == [1, 1, 2, 2, 3]


def test_constraint_belongs_to_the_current_step():
    assert steps("mem=1\nloss=1\nmem=2\nmem=3\nloss=2\nmem=4\n", also=["mem"]) == [1, 1, 1, 1, 2, 2]


def test_step_on_a_constraint_line_does_not_stop_the_counting():
    assert steps("epoch=5 mem=1\nloss=1\nloss=2\n", also=["mem"]) == [5, 1, 2]


def test_closing_line_belongs_to_the_latest_given_step():
    assert steps("epoch=7 loss=0.5\nepoch=14 loss=0.3\nfinal loss=0.2\n") == [7, 14, 14]


def test_plateau_echoed_by_a_logger_is_one_step_a_report():
    assert steps_across_streams(*[(STDOUT, 0.5), (STDERR, 0.5)] * 3) == [1, 2, 3]


def test_echo_from_a_buffered_stream_adds_no_steps():
    writes = [(stream, loss) for stream in (STDERR, STDOUT) for loss in (0.5, 0.4, 0.3)]
    assert steps_across_streams(*writes) == [1, 2, 3]


def test_new_report_on_the_other_stream_is_a_new_step():
    assert steps_across_streams((STDERR, 0.5), (STDERR, 0.3), (STDERR, 0.4), (STDOUT, 0.3)) == [1, 2, 3, 4]


def test_misspelt_objective_can_be_explained():
    parser = parser_for("val_acc")
    assert parser.feed(STDOUT, b"epoch=1 train loss=0.5 val_accuracy=0.9\n") == []
    assert parser.names_seen() == ["train loss", "val_accuracy"]


def test_likely_name_survives_a_dump_of_settings_and_a_long_log():
    parser = parser_for("val_acc")
    parser.feed(STDOUT, b"".join(b"setting_%d=1\n" % index for index in range(100)))
    parser.feed(STDOUT, b"working\n" * 50_000 + b"val_accuracy=0.9")
    assert len(parser.names_seen()) == 20
    assert "val_accuracy" in parser.names_seen()


@seeded
@given(
    st.floats(),
    st.sampled_from(["loss={!r}", "{{'loss': {!r}}}", "loss: np.float64({!r})", "loss: {!r}, ok"]),
)
def test_any_float_survives_being_printed(value, form):
    (report,) = read(form.format(value))
    assert repr(report.metrics["loss"]) == repr(value)

"""Metrics on lines that have no objective."""

import pytest

from tests.sidecar.output.printing import STDERR, STDOUT, parser_for, read
from tunefork_sidecar.output import PrintedReport


def by_step(output, **options):
    steps = {}
    for report in read(output, **options):
        steps.setdefault(report.step, {}).update(report.metrics)
    return steps


@pytest.mark.parametrize(
    "form",
    [
        "epoch={0} loss={1}\nepoch={0} f1={2}\n",
        "epoch={0} f1={2}\nepoch={0} loss={1}\n",
        "epoch={0} loss={1}\nf1={2}\n",
        "loss={1}\nf1={2}\n",
        "f1={2}\nloss={1}\n",
        "epoch={0} f1={2}\nloss={1}\n",
        "epoch={0} loss={1}\nepoch {0}: f1 {2}\n",
    ],
)
def test_metric_on_its_own_line_is_recorded_at_its_step(form):
    output = "".join(form.format(epoch, 9 - epoch, epoch / 10) for epoch in (1, 2, 3))
    assert by_step(output) == {epoch: {"loss": 9 - epoch, "f1": epoch / 10} for epoch in (1, 2, 3)}


def test_closing_lines_belong_to_the_last_step():
    output = "epoch=1 loss=0.5\nepoch=2 loss=0.4\ntest_acc=0.91\nweights=1200"
    assert read(output)[-1] == PrintedReport(2, {"test_acc": 0.91, "weights": 1200})


def test_closing_value_follows_one_from_before_the_training():
    assert by_step("test_acc=0.1\nloss=2\nloss=1\ntest_acc=0.9\n")[2] == {"loss": 1, "test_acc": 0.9}


def test_start_of_a_step_that_never_ended_is_left_out():
    assert by_step("f1=0.1\nloss=2\nf1=0.2\nloss=1\nf1=0.3\n")[2] == {"loss": 1, "f1": 0.2}


def test_line_on_the_other_stream_is_recorded_too():
    parser = parser_for()
    assert parser.feed(STDOUT, b"epoch=1 loss=0.5\n") + parser.feed(
        STDERR, b"INFO test_acc=0.9\n"
    ) + parser.close() == [
        PrintedReport(1, {"loss": 0.5}),
        PrintedReport(1, {"test_acc": 0.9}),
    ]


def test_metric_that_is_printed_more_often_than_the_objective_has_its_value_at_that_step():
    output = "".join(f"epoch={n} loss=1\n" * (n % 3 == 0) + f"epoch={n} f1=0.{n}\n" for n in range(1, 8))
    assert by_step(output) == {3: {"loss": 1, "f1": 0.3}, 6: {"loss": 1, "f1": 0.6}}


def test_a_line_for_each_batch_adds_at_most_one_report_to_each_of_the_objective():
    output = "".join(
        "".join(f"epoch={epoch} train_loss={epoch}.{batch}\n" for batch in range(1000))
        + f"epoch={epoch} loss=1\nepoch={epoch} top1=0.5\nepoch={epoch} top5=0.9\n"
        for epoch in (1, 2, 3)
    )
    assert len(read(output)) == 6
    assert by_step(output)[2] == {"loss": 1, "train_loss": 2.999, "top1": 0.5, "top5": 0.9}


@pytest.mark.parametrize(
    "settings",
    [
        "lr=0.01\nbatch_size: 32\nprecision: 16\nval_size=0.2\n",
        "Namespace(epoch=1, lr=0.01, z_loss=0.1)\n",
        "epoch=10 lr=0.01\n",
        '{\n  "lr": 0.01,\n  "seed": 1\n}\n',
    ],
)
def test_settings_are_not_metrics(settings):
    assert read(f"{settings}epoch=1 loss=0.5\nepoch=2 loss=0.4\n{settings}") == [
        PrintedReport(1, {"loss": 0.5}),
        PrintedReport(2, {"loss": 0.4}),
    ]


def test_another_line_never_replaces_a_value_from_the_objectives_line():
    assert by_step("epoch=1 loss=0.5 acc=0.9\nacc=0.1\n") == {1: {"loss": 0.5, "acc": 0.9}}


def test_splits_keep_apart_what_is_not_watched():
    output = "epoch=1 loss=1\ntrain: n=9 dice=0.9\nval: n=3 dice=0.5\n"
    assert by_step(output) == {1: {"loss": 1, "train n": 9, "train dice": 0.9, "val n": 3, "val dice": 0.5}}


def test_quoted_code_and_warnings_are_not_metrics():
    output = "loss=1\n`Trainer.fit` stopped: `max_epochs=4` reached.\nUserWarning: set workers=2\n"
    assert read(output) == [PrintedReport(1, {"loss": 1})]


def test_nothing_is_recorded_without_an_objective():
    assert read("epoch=1 f1=0.7\n") == []


def test_names_are_bounded():
    output = "".join(f"loss=1\nsample_{index}=1\n" for index in range(200))
    assert len({name for report in read(output) for name in report.metrics}) == 1 + 64

"""Where two numbers could be one metric at one step, the right one is kept or the trial is refused."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.sidecar.output.printing import STDERR, STDOUT, curve, offered_patterns, parser_for, read, refusal, seeded
from tunefork_sidecar.output import AmbiguousLine, PrintedReport

SPLIT_FORMS = [
    "{split} Loss: 1.5 Acc: {value}",
    "{split}: epoch={epoch} Loss=1.5 Acc={value}",
    "[{split}] epoch {epoch} Loss=1.5 Acc={value}",
    "Epoch({split}) [{epoch}][5/5]  Loss: 1.5  Acc: {value}",
    "epoch={epoch} phase={split} Loss=1.5 Acc={value}",
    "epoch={epoch} Loss=1.5 Acc={value} split={split}",
    "epoch={epoch} Acc={value} mode={split} Loss=1.5",
    "epoch={epoch} loader={split}_loader Acc={value}",
    "[{split}-{epoch}] Acc={value}",
    "Loss: 1.5 Acc: {value} ({split})",
    "Acc: {value} on the {split} set",
    "{split} set: Average loss: 1.5, Acc: {value}",
    '{{"epoch": {epoch}, "Acc": {value}, "split": "{split}", "n": 9}}',
    "INFO:root:{split} Loss: 1.5 Acc: {value}",
    "2026-03-01 12:00:00 - train - INFO - [{split}] Acc={value}",
    "2026-03-01 12:00:00 | INFO | train | Acc={value} ({split})",
    "epoch {epoch} | {split} | Loss 1.5 | Acc {value}",
    "epoch={epoch} {split}_loss=1.5 Acc={value}",
]


def two_splits(form, order=("train", "val")):
    values = {"train": [0.98, 0.99], "val": [0.5, 0.6], "test": [0.3, 0.4]}
    return "".join(
        form.format(split=split, epoch=epoch, value=values[split][epoch - 1]) + "\n"
        for epoch in (1, 2)
        for split in order
    )


@pytest.mark.parametrize("form", [*SPLIT_FORMS, "{split}: {{'Loss': 1.5, 'Acc': {value}}}"])
def test_split_applies_to_its_whole_line(form):
    assert curve(two_splits(form), "val Acc") == [(1, 0.5), (2, 0.6)]
    assert curve(two_splits(form), "train Acc") == [(1, 0.98), (2, 0.99)]


@pytest.mark.parametrize("order", [("train", "val"), ("val", "train"), ("train", "test"), ("test", "val")])
@pytest.mark.parametrize("form", SPLIT_FORMS)
def test_plain_name_for_two_splits_is_refused_in_the_first_epoch(form, order):
    first_epoch = "".join(two_splits(form, order).splitlines(keepends=True)[:2])
    assert "Change the metric to `{} Acc` or `{} Acc`".format(*order) in refusal(first_epoch, "Acc")


@pytest.mark.parametrize("split", ["train", "val"])
@pytest.mark.parametrize("form", SPLIT_FORMS)
def test_plain_name_reads_the_only_split_that_has_it(form, split):
    assert curve(two_splits(form, [split]), "Acc") == curve(two_splits(form), f"{split} Acc")


@pytest.mark.parametrize(
    "line",
    [
        "train loss=1 acc=0.9 | val loss=2 acc=0.5",
        "[train] loss=1 acc=0.9 [val] loss=2 acc=0.5",
        "loss=1 acc=0.9 (train), loss=2 acc=0.5 (val)",
    ],
)
def test_one_line_may_be_about_two_splits(line):
    (report,) = read(line, "val acc")
    assert report.metrics == {"train loss": 1, "train acc": 0.9, "val loss": 2, "val acc": 0.5}
    assert "`train acc` or `val acc`" in refusal(line, "acc")


def test_closing_test_is_recorded_beside_the_validation_score():
    output = "[val] epoch=1 acc=0.5\n[val] epoch=2 acc=0.6\n[test] acc=0.4\n"
    assert read(output, "acc") == [
        PrintedReport(1, {"acc": 0.5}),
        PrintedReport(2, {"acc": 0.6}),
        PrintedReport(2, {"test acc": 0.4}),
    ]


def test_line_that_names_no_split_competes_with_validation():
    output = "epoch=1 loss=0.9\nValidation: epoch=1 loss=0.5\nepoch=2 loss=0.8\nValidation: epoch=2 loss=0.4\n"
    message = refusal(output)
    assert "Change the metric to `Validation loss`" in message
    assert curve(output, "Validation loss") == [(1, 0.5), (2, 0.4)]
    (patterns,) = offered_patterns(message)
    assert curve(output, patterns=patterns) == [(1, 0.9), (2, 0.8)]


def test_training_value_is_not_scored_when_validation_has_the_name_too():
    assert "`train Acc` or `val Acc`" in refusal("train Loss: 1 Acc: 0.9\nval Acc: 0.5\n", "Acc")


@pytest.mark.parametrize("heading", ["{}:", "=== {} results ===", "[{}]"])
def test_headings_tell_two_splits_apart(heading):
    training, validation, test = (f"{heading.format(word)}\n  n=9\n" for word in ("Training", "Validation", "Test"))
    assert "different data" in refusal(f"{training}loss: 0.9\n{validation}loss: 0.5\n")
    assert curve(f"{validation}loss: 0.5\n{validation}loss: 0.4\n{test}loss: 0.9\n") == [(1, 0.5), (2, 0.4)]


def test_averaged_weights_are_not_the_model():
    output = "Test: loss=2 acc=0.5\nTest (EMA): loss=1 acc=0.6\n"
    assert "`Test acc` or `Test EMA acc`" in refusal(output, "acc")
    assert (curve(output, "Test acc"), curve(output, "Test EMA acc")) == ([(1, 0.5)], [(1, 0.6)])


@pytest.mark.parametrize(
    "output",
    [
        "[train] loss=9\n[val] loss=0.5\n[train] loss=9\n[val] loss=0.4\n",
        "epoch=1 loss=0.5\nepoch=2 loss=0.4 val_loss=9\n",
        "epoch=1 loss=0.5\nepoch=2 loss=0.4 | val | acc=0.9\n",
        "epoch=1 loss=0.5\nepoch=2 loss=0.4 val 0.9\n",
        "loss=0.5\nloss=0.4\nloaded the checkpoint of epoch 1, loss=0.5\n",
        "epoch=1 loss=0.5\nepoch=2 eval time: 3 loss=0.4\n",
        "epoch=1 loss=0.5\nepoch=2 loss=0.4 saved to runs/val/test.pt\n",
        "loss=0.5\nAfter training, loss=0.4\n",
        "[val] loss=0.5\nFinal loss: 0.4\n",
        "loss=0.5\nsaving the model with val loss 9\nepoch 1: stop at loss 9\nloss=0.4\n",
    ],
)
def test_lines_that_do_not_compete_are_read_as_they_are(output):
    assert curve(output) == [(1, 0.5), (2, 0.4)]


@pytest.mark.parametrize(
    "line", ["New best model: loss=1 acc=0.9", "Best val loss: 1, acc: 0.9", "epoch 3: new best! loss=1 acc=0.9"]
)
def test_best_applies_to_every_name_that_it_introduces(line):
    assert read(line, "acc") == []


@pytest.mark.parametrize(
    "line", ["epoch=1 best loss=1 acc=0.9", "best acc=1 acc=0.9", "best loss=1, current acc=0.9", "acc=0.9 best acc=1"]
)
def test_one_record_leaves_the_current_values_alone(line):
    assert curve(line, "acc") == [(1, 0.9)]


@pytest.mark.parametrize(
    "form",
    [
        "fold={fold} epoch=1 loss={loss}",
        "[Fold {fold}/3] Epoch 1/1 loss: {loss}",
        '{{"loss": {loss}, "epoch": 1, "fold": {fold}}}',
        "=== Fold {fold} ===\nepoch=1 loss={loss}",
    ],
)
def test_fold_that_would_replace_the_last_is_refused_and_the_remedy_works(form):
    output = "".join(form.format(fold=fold, loss=loss) + "\n" for fold, loss in [(1, 0.7), (2, 0.7), (3, 0.1)])
    assert isinstance(read(output)[1], AmbiguousLine)
    assert "resource: {unit: fold, max: " in refusal(output)
    assert "score: mean" in refusal(output)
    assert curve(output, unit="fold") == [(1, 0.7), (2, 0.7), (3, 0.1)]


def test_several_lines_of_one_fold_and_epochs_that_restart_are_passed_on():
    output = "fold=1 epoch=1 loss=4\nfold=1 epoch=1 loss=3\nfold=1 epoch=2 loss=2\nfold=2 epoch=1 loss=1\n"
    assert curve(output) == [(1, 4), (1, 3), (2, 2), (1, 1)]


@pytest.mark.parametrize("batches", [1, 3])
def test_batch_lines_without_the_unit_never_replace_the_epoch(batches):
    output = "".join("batch 7 loss=9\n" * batches + f"epoch={epoch} loss=0.{epoch}\n" for epoch in (1, 2))
    (patterns,) = offered_patterns(refusal(output))
    assert curve(output, patterns=patterns) == [(1, 0.1), (2, 0.2)]


def test_either_of_two_values_on_a_line_can_be_read_with_its_offered_pattern():
    line = "epoch=3 A: loss=0.5 | B: loss=0.25"
    assert [curve(line, patterns=each) for each in offered_patterns(refusal(line))] == [[(3, 0.5)], [(3, 0.25)]]


def bar(title, loss, done=9):
    return f"\r{title}: {done * 100 // 9:3}%|###| {done}/9 [00:01<00:00, 9it/s, loss={loss}]"


@pytest.mark.parametrize(
    ("title", "own_line"),
    [("Epoch {0}", "epoch={0} loss={1}"), ("Batches", "epoch={0} loss={1}"), ("Batches", "loss={1}")],
)
def test_last_batch_on_a_bar_gives_way_to_the_epochs_own_line(title, own_line):
    output = "".join(f"{bar(title.format(n), 9 - n)}\n{own_line.format(n, n / 10)}\n" for n in (1, 2, 3))
    assert dict(curve(output)) == {1: 0.1, 2: 0.2, 3: 0.3}


@pytest.mark.parametrize("title", ["Epoch {}", "Batches"])
def test_a_bar_for_each_epoch_is_a_report_each_even_on_a_plateau(title):
    output = "".join(bar(title.format(n), loss) + "\n" for n, loss in [(1, 0.5), (2, 0.5), (3, 0.4)])
    assert curve(output) == [(1, 0.5), (2, 0.5), (3, 0.4)]


def test_outer_bar_is_read_once_however_often_an_inner_bar_redraws_it():
    output = "".join(f"{bar('Run', loss, done)}\n\rinner\x1b[A" * 3 for done, loss in [(1, 0.5), (2, 0.4)])
    assert curve(output) == [(1, 0.5), (2, 0.4)]


@settings(seeded, max_examples=40)
@given(
    st.sampled_from(["epoch={0} loss={1}", "loss={1}"]),
    st.sampled_from([1, 4]),
    st.sampled_from([(3, 3), (3, 6), (6, 3)]),
    st.sampled_from([0, 1, 5, 90, 1000]),
    st.sampled_from([(STDOUT, STDERR), (STDERR, STDOUT)]),
    st.randoms(),
)
def test_echo_on_the_other_stream_is_never_a_report(form, lines_a_step, digits, lag, streams, random):
    losses = [random.random() for _ in range(120)]
    first, second = (
        [form.format(1 + index // lines_a_step, f"{loss:.{places}f}") + "\n" for index, loss in enumerate(losses)]
        for places in digits
    )
    writes = [(index, streams[0], line) for index, line in enumerate(first)]
    writes += [(index + lag + 0.5, streams[1], line) for index, line in enumerate(second)]
    parser = parser_for()
    reports = [report for _, stream, line in sorted(writes) for report in parser.feed(stream, line.encode())]
    assert reports == read("".join(first))


def test_epochs_that_restart_on_both_streams_are_still_passed_on():
    parser = parser_for()
    lines = [b"epoch=1 loss=0.5\n", b"epoch=2 loss=0.4\n", b"epoch=1 loss=0.9\n"]
    reports = [each for line in lines for stream in (STDERR, STDOUT) for each in parser.feed(stream, line)]
    assert [(each.step, each.metrics["loss"]) for each in reports][:3] == [(1, 0.5), (2, 0.4), (1, 0.9)]


def test_echo_may_add_a_constraint_and_leave_out_the_split():
    parser = parser_for(also=["memory"])
    writes = [(STDOUT, "[val] epoch=1 loss=0.5"), (STDERR, "epoch=1 loss=0.5 memory=7"), (STDERR, "epoch=2 loss=0.4")]
    reports = [each for stream, line in writes for each in parser.feed(stream, f"{line}\n".encode())]
    assert reports == [
        PrintedReport(1, {"loss": 0.5}),
        PrintedReport(1, {"memory": 7}),
        PrintedReport(2, {"loss": 0.4}),
    ]


def test_echo_of_a_constraint_is_no_report_either():
    parser = parser_for(also=["memory"])
    line = b"epoch=1 loss=0.5 memory=7\n"
    assert parser.feed(STDERR, line) + parser.feed(STDOUT, line) == [PrintedReport(1, {"loss": 0.5, "memory": 7})]


def test_only_a_counted_objective_is_marked_as_counted():
    assert [each.counted for each in read("loss=2\nloss=1\ntest_acc=0.9")] == [True, True, False]
    assert [each.counted for each in read("epoch=1 loss=2\nfinal loss=1")] == [False, False]

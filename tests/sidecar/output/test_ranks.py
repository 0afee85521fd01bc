import pytest

from tests.sidecar.output.printing import curve, refusal

TAGS = ["[rank{}]: ", "[default{}]:", "Rank {}: ", "local_rank={} "]


@pytest.mark.parametrize("tag", TAGS)
@pytest.mark.parametrize("unit", ["epoch={} ", ""])
def test_a_result_that_every_rank_prints_is_read_once_even_if_a_rank_lags(tag, unit):
    order = [(1, 1), (0, 1), (0, 2), (0, 3), (1, 2), (1, 3)]
    output = "".join(f"{tag.format(rank)}{unit.format(epoch)}loss={epoch / 4}\n" for rank, epoch in order)
    assert curve(output) == [(1, 0.25), (2, 0.5), (3, 0.75)]


@pytest.mark.parametrize("tag", TAGS)
def test_ranks_that_disagree_are_refused(tag):
    output = f"{tag.format(0)}epoch=1 loss=0.5\n{tag.format(1)}epoch=1 loss=0.4\n"
    assert "Each rank prints its own loss" in refusal(output)


@pytest.mark.parametrize("other", ["rank {}: 0.83", "rank={}.5", "lora_rank={}", "rank=8"])
def test_other_ranks_than_a_process_s_change_nothing(other):
    output = "".join(f"epoch={epoch} loss={epoch / 4} {other.format(epoch)}\n" for epoch in (1, 2))
    assert curve(output) == [(1, 0.25), (2, 0.5)]

"""What `init` tunes in the command lines of five well-known training scripts, as their own pages give them."""

import shlex

import pytest

from tunefork.cli.guessing.parameters import guess
from tunefork.cli.guessing.ranges import search_range
from tunefork.spec.parameters import Parameter
from tunefork.spec.space import build_space

RUN_GLUE = """python run_glue.py --model_name_or_path bert-base-cased --task_name mrpc --do_train --do_eval
    --max_seq_length 128 --per_device_train_batch_size 32 --learning_rate 2e-5 --num_train_epochs 3
    --output_dir /tmp/mrpc/"""
TORCHVISION = """python -m torch.distributed.launch --nproc_per_node=8 --use_env train.py --model mobilenet_v2
    --epochs 300 --lr 0.045 --wd 0.00004 --lr-step-size 1 --lr-gamma 0.98"""
NANOGPT = """python train.py config/train_shakespeare_char.py --device=cpu --compile=False --eval_iters=20
    --log_interval=1 --block_size=64 --batch_size=12 --n_layer=4 --n_head=4 --n_embd=128 --max_iters=2000
    --lr_decay_iters=2000 --dropout=0.0"""
TIMM = """./distributed_train.sh 2 /imagenet/ --model efficientnet_b2 -b 128 --sched step --epochs 450
    --decay-epochs 2.4 --decay-rate .97 --opt rmsproptf --opt-eps .001 -j 8 --warmup-lr 1e-6 --weight-decay 1e-5
    --drop 0.3 --drop-connect 0.2 --model-ema --model-ema-decay 0.9999 --aa rand-m9-mstd0.5 --remode pixel
    --reprob 0.2 --amp --lr .016"""
FAIRSEQ = """fairseq-train --fp16 data-bin/wmt18_en_de --source-lang en --target-lang de
    --arch transformer_wmt_en_de_big --share-all-embeddings --dropout 0.3 --weight-decay 0.0
    --criterion label_smoothed_cross_entropy --label-smoothing 0.1 --optimizer adam --adam-betas '(0.9, 0.98)'
    --clip-norm 0.0 --lr 0.001 --lr-scheduler inverse_sqrt --warmup-updates 4000 --max-tokens 3584 --update-freq 16
    --max-update 30000 --save-dir checkpoints_en_de_parallel"""
LOG = "log"


def brief(parameter):
    """A choice as a list, and a range as a tuple."""
    if not (bounds := parameter.get("float") or parameter.get("int")):
        return parameter["choice"]
    return bounds["low"], bounds["high"], *[LOG] * bounds.get("log", False)


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        (RUN_GLUE, {"per_device_train_batch_size": [16, 32, 64], "learning_rate": (2e-6, 2e-4, LOG)}),
        (TORCHVISION, {"lr": (0.0045, 0.45, LOG), "wd": (4e-6, 4e-4, LOG), "lr-gamma": (0.9, 0.996)}),
        (NANOGPT, {"batch_size": [8, 12, 16, 32], "n_layer": (2, 8), "n_embd": [64, 128, 256], "dropout": (0, 0.5)}),
        (
            TIMM,
            {"b": [64, 128, 256], "lr": (0.0016, 0.16, LOG), "weight-decay": (1e-6, 1e-4, LOG)}
            | {"opt-eps": (1e-4, 0.01, LOG), "decay-rate": (0.85, 0.994), "model-ema-decay": (0.9995, 0.99998)}
            | dict.fromkeys(["drop", "drop-connect", "reprob"], (0, 0.5)),
        ),
        (
            FAIRSEQ,
            {"dropout": (0, 0.5), "label-smoothing": (0, 0.2), "lr": (1e-4, 0.01, LOG), "warmup-updates": (1000, 8000)},
        ),
    ],
    ids=["run_glue", "torchvision", "nanoGPT", "timm", "fairseq"],
)
def test_a_real_command_gets_the_ranges_that_a_practitioner_would_choose(command, expected):
    assert {each["name"]: brief(each) for each in guess(shlex.split(command)).parameters} == expected


@pytest.mark.parametrize(
    "name", ["lr", "wd", "momentum", "subsample", "label_smoothing", "dropout", "batch", "warmup", "hidden", "other"]
)
def test_a_range_always_holds_the_users_own_value(name):
    for value in (0, 0.0, 1e-9, 0.05, 0.3, 0.5, 0.9, 0.999999, 1, 1.0, 1.5, 2, 3, 12, 100, 10**9):
        if found := search_range(name, value):
            assert build_space([Parameter.model_validate({"name": name, **found})]).check({name: value})


def test_a_list_of_widths_is_tuned_whole_and_any_other_list_is_left_alone():
    found = guess(shlex.split("train --hidden 64 32 --milestones 30 60 model.layers=[16,8] --lr 0.1 4"))
    command = (
        "train --hidden ${params.hidden} --milestones 30 60 model.layers=${params.model.layers} --lr ${params.lr} 4"
    )
    assert found.command == command.split()
    assert found.given == {"hidden": [64, 32], "model.layers": [16, 8], "lr": 0.1}
    assert found.parameters[0]["choice"] == [[32, 16], [64, 32], [128, 64]]

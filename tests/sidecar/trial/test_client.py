"""`tunefork_trial` against the real worker and socket server, with a link that the test controls."""

import ast
import asyncio
import os
import sys
import tempfile
from pathlib import Path

import pytest

import tunefork_trial
from tests.engine.driver import ManualDriver
from tunefork_sidecar import wire
from tunefork_sidecar.decisions import DECISION_TIMEOUT
from tunefork_sidecar.mounted import MountedCheckpoints
from tunefork_sidecar.server import ClientServer, listening_socket
from tunefork_sidecar.worker import Worker


class NoProcesses:
    def __getattr__(self, name):
        return lambda *args: None


async def start_program(socket, script, rank=None):
    program = f"from tunefork_trial import current_trial, ranks\ntrial, rank = current_trial(), {rank}\n{script}"
    env = {"TUNEFORK_SOCKET": str(socket)} | (
        {} if rank is None else {"LOCAL_RANK": str(rank), "LOCAL_WORLD_SIZE": "2"}
    )
    return await asyncio.create_subprocess_exec(sys.executable, "-c", program, env=env, stderr=asyncio.subprocess.PIPE)


class Sidecar:
    def __init__(self, repeats_steps=False, **spec):
        driver = ManualDriver(**spec)
        driver.state.trainer.repeats_steps = repeats_steps
        self.now, self.sent = 0.0, []
        first, checkpoints = driver.engine.assignment(driver.state.runs[0]), MountedCheckpoints("/nowhere", print)
        self.worker = Worker(NoProcesses(), checkpoints, lambda: self.now, first, self.sent.append)
        self.server = ClientServer(self.worker, self.settle)

    def settle(self):
        self.worker.tick()
        self.server.send_answers()

    @property
    def steps(self):
        return [each.step for each in self.sent if isinstance(each, wire.Report)]

    async def start(self, socket, script):
        await self.server.serve(listening_socket(socket))
        return await start_program(socket, script)

    async def until(self, step):
        while step not in self.steps:
            await asyncio.sleep(0.01)


@pytest.fixture
def socket():
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder, "socket")


REPORTS = "for step in range(1, 28): trial.report(step, {'loss': 1})"
ASHA = {"scheduler": {"asha": {"minSteps": 3}}, "resource": {"max": 27}}


def test_a_report_waits_only_where_the_scheduler_can_act(socket):
    async def scenario():
        sidecar = Sidecar(**ASHA)
        program = await sidecar.start(socket, REPORTS)
        await sidecar.until(3)
        await asyncio.sleep(0.2)
        assert sidecar.steps == [1, 2, 3]
        sidecar.worker.on_reply(wire.Reply(0, ack=4))
        sidecar.settle()
        await sidecar.until(9)
        sidecar.worker.on_reply(wire.Reply(0, ack=10, order="stop"))
        sidecar.settle()
        assert await program.wait() == 0
        assert sidecar.steps == list(range(1, 10))
        sidecar.server.close()

    asyncio.run(scenario())


def test_where_steps_may_repeat_the_first_report_after_a_decision_step_waits_too(socket):
    async def scenario():
        sidecar = Sidecar(repeats_steps=True, **ASHA)
        program = await sidecar.start(socket, REPORTS)
        await sidecar.until(3)
        sidecar.worker.on_reply(wire.Reply(0, ack=4))
        sidecar.settle()
        await sidecar.until(4)
        sidecar.worker.on_reply(wire.Reply(0, ack=5, order="stop"))
        sidecar.settle()
        assert (await program.wait(), sidecar.steps) == (0, [1, 2, 3, 4])
        sidecar.server.close()

    asyncio.run(scenario())


def test_with_no_decision_in_time_training_goes_on_and_that_is_counted(socket):
    async def scenario():
        sidecar = Sidecar(**ASHA)
        program = await sidecar.start(socket, REPORTS)
        await sidecar.until(3)
        sidecar.now += DECISION_TIMEOUT
        sidecar.settle()
        sidecar.worker.on_exit(await program.wait())
        assert sidecar.steps == list(range(1, 28))
        assert sidecar.sent[-1].unanswered == 2
        sidecar.server.close()

    asyncio.run(scenario())


def test_reports_that_are_sent_again_after_the_sidecar_restarts_are_logged_once(socket):
    async def scenario():
        sidecar = Sidecar(**ASHA)
        program = await sidecar.start(socket, REPORTS)
        await sidecar.until(3)
        sidecar.server.close()
        sidecar.server = ClientServer(sidecar.worker, sidecar.settle)
        await sidecar.server.serve(listening_socket(socket))
        sidecar.worker.on_reply(wire.Reply(0, ack=4, order="stop"))
        assert await program.wait() == 0
        assert sidecar.steps == [1, 2, 3]
        sidecar.server.close()

    asyncio.run(scenario())


def test_a_line_outside_the_protocol_is_answered_and_fails_the_trial(socket):
    async def scenario():
        sidecar = Sidecar()
        await sidecar.server.serve(listening_socket(socket))
        reader, writer = await asyncio.open_unix_connection(socket)
        writer.write(b'{"op": "report", "step": 1, "metrics": {"loss": "low"}}\n')
        assert b"$.metrics" in await reader.readline()
        sidecar.worker.on_exit(0)
        assert "not in the protocol" in sidecar.sent[-1].problem
        writer.close()
        sidecar.server.close()

    asyncio.run(scenario())


def test_two_ranks_make_one_report_a_step_even_if_the_sidecar_restarts_while_one_waits(socket):
    gate = socket.with_name("gate")
    os.mkfifo(gate)
    script = f"trial.report(1, {{}}, last=True, all_ranks=True)\nif rank: open('{gate}').read()\ntrial.report(2, {{}})"

    async def scenario():
        sidecar = Sidecar()
        await sidecar.server.serve(listening_socket(socket))
        ranks = [await start_program(socket, script, rank) for rank in (0, 1)]
        with await asyncio.to_thread(gate.open, "w"):
            sidecar.server.close()
            sidecar.server = ClientServer(sidecar.worker, sidecar.settle)
            await sidecar.server.serve(listening_socket(socket))
        assert [await rank.wait() for rank in ranks] == [0, 0]
        await sidecar.until(2)
        assert sidecar.steps == [1, 2]
        sidecar.server.close()

    asyncio.run(scenario())


@pytest.mark.parametrize(
    ("script", "error"),
    [
        ("trial.report(2 - rank, {})", b"at step 1, but rank 0 is at step 2"),
        ("if rank: trial.report(2, {})", b"at step 2, but rank 0 has exited"),
    ],
)
def test_a_rank_that_would_wait_for_good_is_told_why(socket, script, error):
    async def scenario():
        sidecar = Sidecar()
        await sidecar.server.serve(listening_socket(socket))
        ranks = [await start_program(socket, f"trial.report(0, {{}}, all_ranks=True)\n{script}", r) for r in (0, 1)]
        _, (_, stderr) = [await rank.communicate() for rank in ranks]
        assert error in stderr
        sidecar.server.close()

    asyncio.run(scenario())


def test_a_rank_that_comes_after_rank_0_has_gone_on_alone_is_told_what_to_pass(socket):
    async def scenario():
        sidecar, script = Sidecar(), "ranks.FIRST_WAIT = 0.01\ntrial.report(1, {'loss': 1})"
        await sidecar.server.serve(listening_socket(socket))
        assert await (await start_program(socket, script, 0)).wait() == 0
        _, stderr = await (await start_program(socket, script, 1)).communicate()
        assert b"already continued without it" in stderr
        assert b"all_ranks=True" in stderr
        sidecar.server.close()

    asyncio.run(scenario())


# The modules that a program asks for by name, and what each may import.
FRAMEWORKS = {
    "huggingface": {"transformers"},
    "lightning": {"lightning", "torch"},
    "lightning_loops": {"torch"},
    "optuna": {"optuna"},
}


@pytest.mark.parametrize("path", sorted(Path(tunefork_trial.__file__).parent.glob("*.py")), ids=lambda path: path.name)
def test_the_client_is_python_3_8_with_the_standard_library_alone(path):
    nodes = list(ast.walk(ast.parse(path.read_text(), feature_version=(3, 8))))
    imported = [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
    imported += [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    allowed = {*sys.stdlib_module_names, "tunefork_trial", *FRAMEWORKS.get(path.stem, ())}
    assert {name.split(".")[0] for name in imported} <= allowed
    assert path.stem in FRAMEWORKS or not {f"tunefork_trial.{name}" for name in FRAMEWORKS} & {*imported}

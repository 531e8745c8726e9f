"""Runs a submission on one case and gives the verdict. The answer never enters the submission's sandbox."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

import sallyport
from judge_compare import is_correct

ACCEPTED, WRONG, JUDGE_ERROR = "accepted", "wrong answer", "judge error"
TOO_SLOW, CRASHED, NOT_COMPILED = "time limit exceeded", "runtime error", "compile error"
TOO_BIG, TOO_LONG = "memory limit exceeded", "output limit exceeded"
BY_OUTCOME = {
    "cpu_timeout": TOO_SLOW,
    "wall_timeout": TOO_SLOW,
    "memory_limit": TOO_BIG,
    "output_limit": TOO_LONG,
    "signaled": CRASHED,
}
BY_VALIDATOR = {42: ACCEPTED, 43: WRONG}
COPIED_MAX_BYTES = 4 << 20
# Otherwise a submission that exits early would kill a validator that writes to it.
IGNORING_SIGPIPE = ["sh", "-c", 'trap "" PIPE; exec "$@"', "sh"]


class Verdict(NamedTuple):
    name: str
    usage: sallyport.Usage | None = None  # the submission's
    message: str = ""


def failure(result):
    """The verdict that follows from how the submission ended, or None if it ended well."""
    if result.outcome == "signaled" and result.killed_by == "kernel":
        return Verdict(JUDGE_ERROR, result.usage, "the host ran out of memory")
    if result.outcome == "exited":
        return Verdict(CRASHED, result.usage, result.describe()) if result.exit_code else None
    if result.outcome == "wall_timeout" and result.usage.cpu_wait_seconds > result.usage.wall_seconds / 4:
        return Verdict(TOO_SLOW, result.usage, "it waited long for a processor: judge it again when the host is quiet")
    # `lost`, for one, is not the contestant's fault.
    name = BY_OUTCOME.get(result.outcome, JUDGE_ERROR)
    return Verdict(name, result.usage, result.describe() if name in (CRASHED, JUDGE_ERROR) else "")


def opinion(validated, usage):
    if validated.exit_code not in BY_VALIDATOR:
        return Verdict(JUDGE_ERROR, usage, f"the validator {validated.describe()}")
    message = validated.files.get("feedback/judgemessage.txt", b"") if validated.exit_code == 43 else b""
    return Verdict(BY_VALIDATOR[validated.exit_code], usage, message.decode(errors="replace").strip().split("\n")[-1])


def with_data(files, **data):
    """Shows each of `data` as data/NAME. A large file is mounted, which needs `read` in the key's grant."""
    large = {name for name, each in data.items() if isinstance(each, Path) and each.stat().st_size > COPIED_MAX_BYTES}
    copied = {f"data/{name}": each for name, each in data.items() if name not in large}
    paths = [f"/data/{name}" if name in large else f"data/{name}" for name in data]
    return paths, {"files": files | copied, "mounts": {data[name].resolve(): f"/data/{name}" for name in large}}


class Runner:
    def __init__(self, client, problem, validator):
        self.client, self.problem, self.validator = client, problem, validator

    async def judge(self, program, case):
        given, feedback = case.input, {"feedback/judgemessage.txt": b""}
        for _ in range(self.problem.passes):
            one_pass = self.interact if self.problem.is_interactive else self.run_and_check
            verdict, feedback = await one_pass(program, case, given, feedback)
            given = feedback.pop("feedback/nextpass.in", None)
            if verdict.name != ACCEPTED or given is None:
                return verdict
        return Verdict(JUDGE_ERROR, verdict.usage, "the validator asks for more passes than the problem has")

    async def run_and_check(self, program, case, given, feedback):
        (stdin,), data = with_data(program.files, input=given)
        ran = await self.client.run(**self.submission(program), **data, stdin_file=stdin)
        if failed := failure(ran):
            return failed, {}
        if not self.validator:
            correct = is_correct(ran.stdout, case.answer.read_bytes(), case.flags)
            return Verdict(ACCEPTED if correct else WRONG, ran.usage), {}
        validated = await self.client.run(**self.validation(case, given, feedback), input=ran.stdout)
        return opinion(validated, ran.usage), dict(validated.files)

    async def interact(self, program, case, given, feedback):
        pair = await self.client.pair(
            sallyport.Request(**self.submission(program), files=program.files),
            sallyport.Request(**self.validation(case, given, feedback)),
        )
        ran, validated = pair
        verdict = opinion(validated, ran.usage)
        # A submission whose partner has gone will often crash or spin. The fault that came first is the verdict.
        if verdict.name == ACCEPTED or pair.ended_first == "first":
            verdict = failure(ran) or verdict
        return verdict, dict(validated.files)

    def wall_seconds(self):
        """CPU time is what is judged. The wall clock only catches a program that sleeps."""
        return 2 * self.problem.seconds + 2

    def submission(self, program):
        problem = self.problem
        return {
            "args": program.argv(problem.memory),
            "workspace_mode": "ro",
            "cpus": 1,
            "cpu_time": problem.seconds,
            "timeout": self.wall_seconds(),
            "memory": problem.memory,
            "stack": min(problem.memory, 1 << 30),
            "output_limit": problem.output,
            "stderr_limit": "4K",
            "processes": 64,
        }

    def validation(self, case, given, feedback):
        paths, data = with_data(self.validator.files | feedback, input=given, answer=case.answer)
        return {
            "args": [*IGNORING_SIGPIPE, *self.validator.argv(1 << 30), *paths, "feedback/", *case.flags],
            "collect": "feedback/**",
            "timeout": self.problem.validator_seconds + self.wall_seconds(),
            "memory": "1G",
            "stderr_limit": "4K",
            **data,
        }

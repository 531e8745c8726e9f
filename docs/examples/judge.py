"""A contest judge.

judge.py PACKAGE                 checks each program in submissions/VERDICT/ of a Kattis problem package
judge.py PACKAGE SUBMISSION      judges one file or folder, and shows every case
judge.py SOLUTION CASES          the same with a plain folder of NAME.in and NAME.out
"""

import argparse
import asyncio
import math
import re
import sys
from pathlib import Path

import judge_cases as cases
import sallyport
from judge_languages import CompileError, UnknownLanguage, build, read_sources
from judge_problem import entries, read_package, read_plain

# By a folder's name, or by a word after DOMjudge's tag in the source. The format calls too much memory a crash.
EXPECTED = {
    "accepted": {cases.ACCEPTED},
    "correct": {cases.ACCEPTED},
    "wrong_answer": {cases.WRONG},
    "no_output": {cases.WRONG},
    "time_limit_exceeded": {cases.TOO_SLOW},
    "timelimit": {cases.TOO_SLOW},
    "run_time_error": {cases.CRASHED, cases.TOO_BIG},
    "run_error": {cases.CRASHED, cases.TOO_BIG},
    "output_limit": {cases.TOO_LONG},
    "compiler_error": {cases.NOT_COMPILED},
}
UNKNOWN_LIMIT_SECONDS = 30


def expected_of(submission):
    tags = re.findall(rb"@EXPECTED_RESULTS@:(.*)", b"\n".join(read_sources(submission).values()))
    names = tags[0].decode(errors="replace").split(",") if len(tags) == 1 else [submission.parent.name]
    return set().union(*(EXPECTED.get(name.strip().lower().replace("-", "_"), ()) for name in names))


def show(label, verdict, remark=""):
    usage = verdict.usage  # its memory_peak_bytes would count the page cache too
    figures = f" ({usage.cpu_seconds:.3f} s, {usage.rss_peak_bytes >> 10} KiB)" if usage else ""
    message = verdict.message and f" {verdict.message!r:.200}"  # it may quote the submission's output
    print(f"{label}: {verdict.name}{figures}{message}{remark}", flush=True)


async def judge_until_failure(runner, submission):
    """The verdict of the first case that fails, or else that of the slowest."""
    try:
        program = await build(runner.client, submission)
    except CompileError:
        return cases.Verdict(cases.NOT_COMPILED)
    passed = []
    for case in runner.problem.cases:
        passed.append(await runner.judge(program, case))
        if passed[-1].name != cases.ACCEPTED:
            return passed[-1]
    return max(passed, key=lambda verdict: verdict.usage.cpu_seconds)


async def infer_time_limit(runner, package):
    """As the format says: a multiple of the slowest accepted submission's time, in whole seconds."""
    runner.problem.seconds, times = UNKNOWN_LIMIT_SECONDS, []
    for submission in entries(package / "submissions/accepted"):
        try:
            verdict = await judge_until_failure(runner, submission)
        except UnknownLanguage:
            continue
        if verdict.name == cases.ACCEPTED:
            times.append(verdict.usage.cpu_seconds)
    if not times:
        raise ValueError("the package has no time limit, and no accepted submission to time; give --time-limit")
    runner.problem.seconds = max(math.ceil(max(times) * runner.problem.time_multiplier), 1)
    print(f"time limit: {runner.problem.seconds} s", flush=True)


async def judge_one(runner, submission):
    try:
        program = await build(runner.client, submission)
    except CompileError as error:
        print(cases.NOT_COMPILED, re.sub(r"[^\n -~]", "?", str(error)[:2000]), sep="\n")
        return False
    verdicts = await asyncio.gather(*(runner.judge(program, case) for case in runner.problem.cases))
    for case, verdict in zip(runner.problem.cases, verdicts):
        show(case.name, verdict)
    return all(verdict.name == cases.ACCEPTED for verdict in verdicts)


async def check_package(runner, package):
    places = asyncio.Semaphore((await runner.client.hello())["cpus"])

    async def check(submission):
        """Whether the verdict is as expected, or None if there is no telling."""
        label, expected = f"{submission.parent.name}/{submission.name}", expected_of(submission)
        if not expected:
            return print(f"{label}: skipped: no verdict is expected of it")
        try:
            async with places:
                verdict = await judge_until_failure(runner, submission)
        except UnknownLanguage as error:
            return print(f"{label}: skipped: {error}")
        show(label, verdict, "" if verdict.name in expected else f"; EXPECTED {' or '.join(sorted(expected))}")
        return verdict.name in expected

    submissions = [each for folder in entries(package / "submissions") for each in entries(folder)]
    checks = await asyncio.gather(*map(check, submissions))
    judged = len(checks) - checks.count(None)
    print(f"{checks.count(True)} of {judged} verdicts as expected, {checks.count(None)} skipped")
    return checks.count(True) == judged > 0


async def main(options):
    for path in filter(None, (options.first, options.second)):
        path.stat()  # which names it if it is missing
    if options.second and options.first.is_file():
        folder, submission, problem = options.second, options.first, read_plain(options.second)
    else:
        folder, submission, problem = options.first, options.second, read_package(options.first)
    problem.seconds = options.time_limit or problem.seconds

    client = sallyport.AsyncClient.standalone(read=[folder]) if options.standalone else sallyport.AsyncClient()
    async with client:
        runner = cases.Runner(client, problem, problem.validator and await build(client, problem.validator))
        if problem.seconds is None:
            await infer_time_limit(runner, folder)
        return await (judge_one(runner, submission) if submission else check_package(runner, folder))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("first", type=Path, metavar="PACKAGE")
    parser.add_argument("second", type=Path, metavar="SUBMISSION", nargs="?")
    parser.add_argument("--time-limit", type=float, metavar="SECONDS", help="CPU time for a case")
    parser.add_argument("--standalone", action="store_true", help="use a private daemon")
    try:
        sys.exit(0 if asyncio.run(main(parser.parse_args())) else 1)
    except CompileError as error:
        parser.exit(2, f"judge.py: the validator does not compile: {error}\n")
    except (OSError, ValueError, UnknownLanguage, sallyport.Error) as error:
        parser.exit(2, f"judge.py: {error}\n")

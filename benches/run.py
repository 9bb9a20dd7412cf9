#!/usr/bin/env python3
"""Compares stackctl with Terragrunt and the bare engine. Run it as `tools/with benches/run.py`."""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from statistics import median

import stacks
from bare import Bare
from measure import own_peak_megabytes, run, seconds
from stacks import Stack

REPOSITORY = Path(__file__).resolve().parent.parent
GRID = Stack("grid of 50", depth=5, width=10)
STEPS = ("first apply", "no-op", "edit")
TOOLS = ("stackctl", "terragrunt", "bare")


@dataclass(frozen=True)
class Setup:
    stackctl: str
    engine: str
    rounds: int

    def apply(self) -> list[str]:
        return [self.stackctl, "--engine", self.engine, "apply", "--auto-approve"]

    def terragrunt(self, *arguments: str) -> list[str]:
        return ["terragrunt", *arguments[:2], "--non-interactive", "--tf-path", self.engine, *arguments[2:]]


@contextmanager
def fresh(write: Callable[[Path], None]) -> Iterator[Path]:
    """A new stack, and an empty home so that no run finds another's caches."""
    with tempfile.TemporaryDirectory(prefix="stackctl-bench-") as name:
        home, folder = Path(name) / "home", Path(name) / "stack"
        home.mkdir()
        os.environ.update(HOME=str(home), XDG_CACHE_HOME=str(home / ".cache"))
        write(folder)
        yield folder


def row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def table(*headings: str) -> None:
    print()
    row(*headings)
    row(*["---"] * len(headings))


def against(value: float, target: float, unit: str = "") -> str:
    return f"{target:g}{unit}, {'met' if value <= target else 'MISSED'}"


def life_cycle(setup: Setup, stack: Stack, tool: str) -> list[float]:
    """The seconds that each of STEPS takes."""
    with fresh(stack.write) as folder:
        works: list[Callable[[], None]]
        if tool == "bare":
            bare = Bare(setup.engine, stack, folder)
            works = [bare.first, bare.no_op, bare.edit]
        else:
            command = setup.apply() if tool == "stackctl" else setup.terragrunt("run", "--all", "apply")
            works = [partial(run, command, folder)] * len(STEPS)
        times = []
        for step, work in zip(STEPS, works, strict=True):
            if step == "edit":
                stacks.edit(folder)
            times.append(seconds(work))
            expected, found = stack.depth * stack.width + (step == "edit"), stacks.count_resources(folder)
            if found != expected:
                sys.exit(f"error: after its {step}, {tool} has {found} resources and not {expected}")
        return times


def compare(stack: Stack, targets: tuple[float, float, float], setup: Setup) -> None:
    times: dict[tuple[str, str], list[float]] = defaultdict(list)
    for number in range(setup.rounds):
        first = number % len(TOOLS)
        for tool in TOOLS[first:] + TOOLS[:first]:
            for step, taken in zip(STEPS, life_cycle(setup, stack, tool), strict=True):
                times[tool, step].append(taken)
    table(stack.title, "stackctl", "Terragrunt", "Bare engine", "stackctl's share", "Bare share", "Target")
    for step, target in zip(STEPS, targets, strict=True):
        ours, theirs, bare = (median(times[tool, step]) for tool in TOOLS)
        shares = (f"{ours / theirs:.2f}", f"{bare / theirs:.2f}")
        row(
            step, f"{ours:.2f} s", f"{theirs:.2f} s", f"{bare:.2f} s", *shares, against(ours / theirs, target)
        )


def check(setup: Setup) -> None:
    def median_seconds(command: list[str], folder: Path) -> float:
        return median(seconds(partial(run, command, folder)) for _ in range(setup.rounds))

    command = [setup.stackctl, "check", "--strict"]
    table("check", "Measured", "Target")
    for layers in (1_000, 10_000):
        scale = layers / 1_000
        with fresh(Stack("", depth=10, width=layers // 10).write) as folder:
            ours, memory = median_seconds(command, folder), own_peak_megabytes(command, folder)
            row(f"{layers:,} layers, time", f"{ours:.3f} s", against(ours, 0.3 * scale, " s"))
            row(f"{layers:,} layers, memory", f"{memory:.0f} MB", against(memory, 100 * scale, " MB"))
            if layers == 1_000:
                theirs = median_seconds(setup.terragrunt("hcl", "validate"), folder)
                share = f"{ours / theirs:.4f} of {theirs:.1f} s"
                row("1,000 layers, share of `terragrunt hcl validate`", share, against(ours / theirs, 0.01))


def memory(setup: Setup) -> None:
    table("stackctl's own peak memory", "Measured", "Target")
    loud = partial(stacks.write_loud, size=10**9, engine=setup.engine)
    for title, write, engine in (
        (f"first apply of the {GRID.title}", GRID.write, setup.engine),
        ("a layer that prints 1 GB", loud, "./engine"),
    ):
        with fresh(write) as folder:
            peak = own_peak_megabytes(replace(setup, engine=engine).apply(), folder)
        row(title, f"{peak:.0f} MB", against(peak, 50, " MB"))


def scaling(setup: Setup) -> None:
    def per_layer(stack: Stack) -> list[float]:
        rounds = [life_cycle(setup, stack, "stackctl") for _ in range(setup.rounds)]
        return [1000 * median(times) / (stack.depth * stack.width) for times in zip(*rounds, strict=True)]

    small, large = per_layer(GRID), per_layer(Stack("grid of 500", depth=50, width=10))
    table("Time per layer", "50 layers", "500 layers", "Ratio", "Target")
    for step, few, many in zip(STEPS, small, large, strict=True):
        row(step, f"{few:.1f} ms", f"{many:.1f} ms", f"{many / few:.2f}", against(many / few, 1))


CASES: dict[str, Callable[[Setup], None]] = {
    "chain": partial(compare, Stack("chain of 3", depth=3), (0.70, 0.30, 0.60)),
    "remote": partial(compare, Stack("chain of 10, remote", depth=10, remote=True), (1.00, 0.25, 0.40)),
    "grid": partial(compare, GRID, (0.90, 0.55, 0.70)),
    "check": check,
    "memory": memory,
    "scaling": scaling,
}


def find(program: str) -> str:
    found = shutil.which(program)
    if not found:
        sys.exit(f"error: cannot find `{program}`\nhelp: run this as `tools/with benches/run.py`")
    return os.path.abspath(found)


def version(program: str) -> str:
    return subprocess.check_output([program, "--version"], text=True).splitlines()[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--case", action="append", choices=CASES, help="repeatable; all of them by default")
    parser.add_argument("--rounds", type=int, default=5, help="runs behind each median (5)")
    parser.add_argument("--stackctl", help="the binary to measure; by default a release build is made")
    parser.add_argument("--engine", default="terraform", help="terraform (the default), tofu or a path")
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")

    engine, terragrunt = find(options.engine), find("terragrunt")
    if not options.stackctl:
        build = ["cargo", "build", "--release", "--locked", "--target-dir", "target"]
        subprocess.run(build, cwd=REPOSITORY, check=True)
    setup = Setup(
        find(options.stackctl or str(REPOSITORY / "target/release/stackctl")), engine, options.rounds
    )
    for name in list(os.environ):
        if (
            name.startswith(("TF_", "TG_", "STACKCTL_", "GITHUB_", "GITLAB_"))
            and name != "TF_CLI_CONFIG_FILE"
        ):
            del os.environ[name]

    print(", ".join(version(program) for program in (setup.stackctl, terragrunt, engine)))
    print(f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f} at the start, medians of {setup.rounds}")
    for case in options.case or CASES:
        CASES[case](setup)


if __name__ == "__main__":
    main()

"""The engine with nothing wasted: a floor, since it is told beforehand which layers change."""

import json
import subprocess
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from threading import Semaphore

from stacks import Stack

JOBS = 10


class Bare:
    def __init__(self, engine: str, stack: Stack, folder: Path) -> None:
        self.engine, self.folder, self.remote = engine, folder, stack.remote
        self.parents = stack.parents()
        self.slots = Semaphore(JOBS)

    def first(self) -> None:
        with ThreadPoolExecutor(len(self.parents)) as pool:
            applies: dict[str, Future[None]] = {}
            for layer, parents in self.parents.items():
                applies[layer] = pool.submit(self.create, layer, [applies[parent] for parent in parents])
            for apply in applies.values():
                apply.result()

    def no_op(self) -> None:
        self.confirm(list(self.parents))

    def edit(self) -> None:
        first, *rest = self.parents
        self.call(first, "apply", "-auto-approve", *self.inputs(first))
        self.confirm(rest)

    def create(self, layer: str, upstreams: list[Future[None]]) -> None:
        if self.remote:
            self.call(layer, "init")
        for upstream in upstreams:
            upstream.result()
        self.call(layer, "apply", "-auto-approve", *self.inputs(layer))

    def confirm(self, layers: list[str]) -> None:
        with ThreadPoolExecutor(JOBS) as pool:
            list(
                pool.map(
                    lambda layer: self.call(layer, "plan", "-detailed-exitcode", *self.inputs(layer)), layers
                )
            )

    def inputs(self, layer: str) -> list[str]:
        def id_of(parent: str) -> str:
            state = json.loads((self.folder / parent / "terraform.tfstate").read_text())
            return str(state["outputs"]["id"]["value"])

        return [f"-var={parent}={id_of(parent)}" for parent in self.parents[layer]]

    def call(self, layer: str, *arguments: str) -> None:
        with self.slots:
            command = [self.engine, *arguments, "-input=false"]
            subprocess.run(command, cwd=self.folder / layer, stdout=subprocess.DEVNULL, check=True)

"""Generated stacks, wired for stackctl and for Terragrunt alike."""

import json
import shlex
from dataclasses import dataclass
from pathlib import Path

DELAY = """
data "external" "cloud" {
  program = ["sh", "-c", "sleep 1; echo {}"]
}
"""


@dataclass(frozen=True)
class Stack:
    """Rows of layers. Each layer is fed by the one above it and by that one's neighbour."""

    title: str
    depth: int
    width: int = 1
    remote: bool = False

    def parents(self) -> dict[str, list[str]]:
        """Every layer's parents, upstream layers first."""
        return {
            f"l{row}_{column}": sorted(
                {f"l{row - 1}_{(column + step) % self.width}" for step in (0, 1) if row}
            )
            for row in range(self.depth)
            for column in range(self.width)
        }

    def write(self, folder: Path) -> None:
        manifest = []
        for name, parents in self.parents().items():
            (folder / name).mkdir(parents=True)
            (folder / name / "main.tf").write_text(root(parents) + (DELAY if self.remote else ""))
            (folder / name / "terragrunt.hcl").write_text(terragrunt_unit(parents))
            manifest.append(f"[layers.{name}]\n")
            manifest += [f'inputs.{parent} = "${{{parent}.id}}"\n' for parent in parents]
        (folder / "stack.toml").write_text("".join(manifest))


def root(parents: list[str]) -> str:
    variables = "".join(f'variable "{parent}" {{ type = string }}\n' for parent in parents)
    ids = ", ".join(f"var.{parent}" for parent in parents)
    return (
        f'{variables}resource "terraform_data" "x" {{ input = [{ids}] }}\n'
        'output "id" { value = terraform_data.x.id }\n'
    )


def terragrunt_unit(parents: list[str]) -> str:
    blocks = "".join(f'dependency "{parent}" {{ config_path = "../{parent}" }}\n' for parent in parents)
    inputs = "".join(f"  {parent} = dependency.{parent}.outputs.id\n" for parent in parents)
    return f"{blocks}inputs = {{\n{inputs}}}\n"


def edit(folder: Path) -> None:
    """Adds one resource to the first layer."""
    with (folder / "l0_0" / "main.tf").open("a") as file:
        file.write('resource "terraform_data" "added" {}\n')


def write_loud(folder: Path, size: int, engine: str) -> None:
    """One layer, and `./engine`, which prints `size` bytes before it applies.

    A provisioner would do, but the engine takes half an hour to relay a gigabyte.
    """
    (folder / "loud").mkdir(parents=True)
    (folder / "stack.toml").write_text("[layers.loud]\n")
    (folder / "loud" / "main.tf").write_text('resource "terraform_data" "x" {}\n')
    noise = f'[ "$1" != apply ] || yes "$(printf %03999d 0)" | head -c {size}'
    (folder / "engine").write_text(f'#!/bin/sh\n{noise}\nexec {shlex.quote(engine)} "$@"\n')
    (folder / "engine").chmod(0o755)


def count_resources(folder: Path) -> int:
    """In every local state below the folder, wherever the tool keeps them."""
    states = (json.loads(file.read_text()) for file in folder.rglob("terraform.tfstate"))
    return sum(resource["mode"] == "managed" for state in states for resource in state.get("resources", []))

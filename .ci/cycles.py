"""Fails if folders of C code, C modules or modules of the Python package depend on each other in a cycle.

usage: python3 .ci/cycles.py TREE
"""

import ast
import graphlib
import itertools
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

PYTHON_PACKAGE = Path("client/python/sallyport")
INCLUDE = re.compile(r'\s*#\s*include\s*"([^"]+)"')


class Dependency(NamedTuple):
    """One include or import. The paths are relative to the tree."""

    source: Path
    line: int
    statement: str
    target: Path


def c_files(tree: Path) -> Iterator[Path]:
    for folder, subfolders, names in os.walk(tree):
        if Path(folder) == tree:
            subfolders[:] = [name for name in subfolders if name != "tests" and not name.startswith(("build", "."))]
        yield from (Path(folder, name).relative_to(tree) for name in names if name.endswith((".c", ".h")))


def includes(tree: Path) -> Iterator[Dependency]:
    for source in sorted(c_files(tree)):
        for number, line in enumerate((tree / source).read_text().splitlines(), 1):
            if found := INCLUDE.match(line):
                # The compiler looks beside the including file first, and then at the top of the tree.
                beside = source.parent / found[1]
                target = beside if (tree / beside).exists() else found[1]
                yield Dependency(source, number, found[0].strip(), Path(os.path.normpath(target)))


def module_file(tree: Path, module: Path) -> Path | None:
    """The file of a module of ours, given as a path with no suffix. None for any other name."""
    files = (module / "__init__.py", module.with_suffix(".py"))
    return next((file for file in files if file.is_relative_to(PYTHON_PACKAGE) and (tree / file).exists()), None)


def imported_files(tree: Path, source: Path, statement: ast.Import | ast.ImportFrom) -> set[Path]:
    if isinstance(statement, ast.Import):
        files = [module_file(tree, PYTHON_PACKAGE.parent.joinpath(*each.name.split("."))) for each in statement.names]
    else:
        start = source.parents[statement.level - 1] if statement.level else PYTHON_PACKAGE.parent
        module = start.joinpath(*(statement.module or "").split("."))
        # In `from a import b`, b is either a module of its own or a name that a defines.
        files = [module_file(tree, module / each.name) or module_file(tree, module) for each in statement.names]
    return {file for file in files if file}


def imports(tree: Path) -> Iterator[Dependency]:
    """Every import counts, also one in a function or under TYPE_CHECKING."""
    for path in sorted((tree / PYTHON_PACKAGE).rglob("*.py")):
        source = path.relative_to(tree)
        for node in ast.walk(ast.parse(path.read_text(), path)):
            if isinstance(node, ast.Import | ast.ImportFrom):
                for target in sorted(imported_files(tree, source, node)):
                    yield Dependency(source, node.lineno, ast.unparse(node), target)


def describe_cycles(kind: str, dependencies: Iterable[Dependency], node_of: Callable[[Path], Path]) -> Iterator[str]:
    """Describes cycles until none is left, each with the statements that make it."""
    edges: dict[tuple[Path, Path], list[Dependency]] = {}
    for dependency in dependencies:
        source, target = node_of(dependency.source), node_of(dependency.target)
        if source != target:
            edges.setdefault((source, target), []).append(dependency)

    while cycle := find_cycle(edges):
        steps = list(itertools.pairwise(cycle))
        causes = [f"  {each.source}:{each.line}: {each.statement}" for step in steps for each in edges[step]]
        yield "\n".join([f"A cycle between {kind}: {' -> '.join(map(str, cycle))}", *causes])
        # The step with the fewest statements is the likeliest mistake, so the search goes on without it.
        del edges[min(steps, key=lambda step: len(edges[step]))]


def find_cycle(edges: Iterable[tuple[Path, Path]]) -> list[Path]:
    """Nodes that each depend on the next, the last being the first again. Empty if there is no cycle."""
    sorter: graphlib.TopologicalSorter[Path] = graphlib.TopologicalSorter()
    for source, target in edges:
        sorter.add(target, source)
    try:
        sorter.prepare()
    except graphlib.CycleError as error:
        nodes: list[Path] = error.args[1][:-1]
        first = nodes.index(min(nodes))  # so that a cycle always reads the same
        return nodes[first:] + nodes[: first + 1]
    return []


def main(tree: Path) -> int:
    c_dependencies, python_dependencies = list(includes(tree)), list(imports(tree))
    if not c_dependencies or not python_dependencies:
        print(f"{tree} has no C code with includes, or no package with imports in {PYTHON_PACKAGE}", file=sys.stderr)
        return 2
    cycles = [
        *describe_cycles("folders", c_dependencies, lambda file: file.parent),
        *describe_cycles("C modules", c_dependencies, lambda file: file.with_suffix("")),
        *describe_cycles("Python modules", python_dependencies, lambda file: file),
    ]
    for cycle in cycles:
        print(cycle)
    return 1 if cycles else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])) if len(sys.argv) == 2 else __doc__)

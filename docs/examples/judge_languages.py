"""Builds a submission or a validator. A compiler reads hostile input too, so it gets a sandbox of its own."""

from __future__ import annotations

import dataclasses
from pathlib import Path

import sallyport

SUFFIXES = {".c": "C", ".cc": "C++", ".cpp": "C++", ".cxx": "C++", ".c++": "C++", ".py": "Python", ".java": "Java"}
COMPILERS = {
    "C": 'cc -O2 -o program "$@" -lm',
    "C++": 'c++ -O2 -std=gnu++20 -o program "$@"',
    "Python": 'python3 -X pycache_prefix=/tmp -m py_compile "$@"',
    "Java": 'javac -J-XX:+UseSerialGC -J-XX:TieredStopAtLevel=1 -encoding UTF-8 -d classes "$@"',
    "script": "test ! -e build || sh build",
}
LIMITS = {"timeout": "60s", "cpu_time": "20s", "memory": "1G", "stderr_limit": "16K"}
JVM_OWN_BYTES = 128 << 20


class CompileError(Exception):
    pass


class UnknownLanguage(Exception):
    pass


@dataclasses.dataclass
class Program:
    command: list[str]
    files: dict[str, sallyport.File]

    def argv(self, memory):
        if self.command[0] != "java":
            return self.command
        heap = max(memory - JVM_OWN_BYTES, memory // 2)
        return ["java", f"-Xmx{heap >> 10}k", "-Xss64m", "-XX:+UseSerialGC", "-XX:-UsePerfData", *self.command[1:]]


def read_sources(path):
    """A program is one file, or a folder of them."""
    folder, paths = (path, sorted(path.rglob("*"))) if path.is_dir() else (path.parent, [path])
    return {
        str(each.relative_to(folder)): sallyport.File(each.read_bytes(), bool(each.stat().st_mode & 0o100))
        for each in paths
        if each.is_file()
    }


def language_of(sources):
    if "build" in sources or "run" in sources:
        return "script"
    languages = {SUFFIXES.get(Path(name).suffix) for name in sources} - {None}
    if len(languages) != 1 or any(b"python2" in text.partition(b"\n")[0] for text in sources.values()):
        raise UnknownLanguage("it is not in one of C, C++, Python 3 and Java")
    return languages.pop()


def main_class(classes):
    for name, code in sorted(classes.items()):
        if b"\x00\x04main" in code and b"([Ljava/lang/String;)V" in code:  # both are among a class's constants
            return name.removeprefix("classes/").removesuffix(".class").replace("/", ".")
    raise CompileError("no class has a main method")


async def build(client, path):
    sources = read_sources(path)
    language = language_of(sources)
    names = [f"./{name}" for name in sources if SUFFIXES.get(Path(name).suffix) == language]
    products = {"Java": "classes/**", "script": "**"}.get(language, "program")
    built = await client.run(["sh", "-c", COMPILERS[language], "sh", *names], files=sources, collect=products, **LIMITS)
    if built.returncode != 0:
        raise CompileError(built.stderr.decode(errors="replace").strip() or f"the compiler {built.describe()}")
    if language == "Python":
        main = next((name for name in names if name in ("./__main__.py", "./main.py")), names[0])
        return Program(["python3", main], sources)
    if language == "Java":
        return Program(["java", "-cp", "classes", main_class(built.files)], built.files)
    return Program(["./run" if language == "script" else "./program"], built.files)

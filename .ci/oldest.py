"""Print the oldest release of each dependency that pyproject.toml admits and that has a wheel for this Python."""

import re
import subprocess
import sys
import tomllib
from pathlib import Path


def as_numbers(version: str) -> list[int]:
    return [int(part) for part in re.findall(r"\d+", version)]


def oldest_release(name: str, floor: str) -> str:
    command = [sys.executable, "-m", "pip", "index", "versions", "--only-binary=:all:", name]
    listing = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    releases = re.findall("Available versions: (.*)", listing)[0].split(", ")
    return min((release for release in releases if as_numbers(release) >= as_numbers(floor)), key=as_numbers)


project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text(encoding="utf-8"))["project"]
for requirement in project["dependencies"]:
    name, floor = re.findall(r"^([\w-]+)>=([\d.]+)", requirement)[0]
    print(f"{name}=={oldest_release(name, floor)}")

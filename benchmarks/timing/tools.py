"""Running commands, and making inputs for them."""

import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import psutil
import tomli_w
from PIL import Image

from fudws_core.files import write_atomically
from fudws_core.images import find_domains

FUDWS = Path(sys.executable).with_name("fudws")


@dataclass(frozen=True)
class Usage:
    seconds: float
    # Peak resident megabytes of the largest process, and of the one that runs the ServerApp.
    megabytes: float
    coordinator_megabytes: float


def fudws(*arguments: object, may_fail: bool = False) -> Usage:
    largest = coordinator = 0
    with tempfile.TemporaryFile("w+") as output:
        started = time.perf_counter()
        process = subprocess.Popen([FUDWS, *map(str, arguments)], stdout=output, stderr=output)
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                for member in psutil.Process().children(recursive=True):
                    resident = member.memory_info().rss
                    largest = max(largest, resident)
                    # The workers are forks, and so have their parent's command line.
                    if "fudws.runtime.keeper" in member.parent().cmdline()[:4]:
                        coordinator = max(coordinator, resident)
            with suppress(subprocess.TimeoutExpired):
                process.wait(0.25)
        seconds = time.perf_counter() - started
        if process.returncode and not may_fail:
            output.seek(0)
            raise RuntimeError(output.read())
    return Usage(seconds, largest / 1e6, coordinator / 1e6)


def init(folder: Path, data: Path, **settings: object) -> Path:
    file = folder.with_suffix(".toml")
    file.write_text(tomli_w.dumps(settings))
    fudws("init", folder, "--data", data, "--settings", file)
    return folder


def split_folders(source: Path, target: Path, domains: int = 99, each_class: int = 10**9) -> Path:
    """The files without duplicates, in train/ and test/, so that both apps get the same split."""
    for name, domain in list(find_domains(source).items())[:domains]:
        seen = set()
        for folder in sorted(domain.iterdir()):
            for index, file in enumerate(sorted(folder.iterdir())[:each_class]):
                if (content := file.read_bytes()) not in seen:
                    seen.add(content)
                    copy = target / name / ("train" if index % 5 else "test") / folder.name
                    write_atomically(copy / file.name, content)
    return target


def draw_folders(target: Path, domains: int, images: int) -> Path:
    """PNG files of a noisy bar whose row is its class: input that nothing was tuned on."""
    random = np.random.default_rng(0)
    for index in range(domains * images):
        label, pixels = index // domains % 4, random.integers(0, 200, (32, 32, 3), dtype=np.uint8)
        pixels[8 * label : 8 * label + 4] += 30
        folder = target / f"site{index % domains}" / f"row{label}"
        folder.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(folder / f"{index}.png")
    return target

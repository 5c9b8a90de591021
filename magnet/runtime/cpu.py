"""What this computer's processor is."""

import platform
from contextlib import suppress
from functools import cache


@cache
def _cpu_facts() -> dict[str, str]:
    facts = {}
    with suppress(OSError), open("/proc/cpuinfo") as file:  # only Linux has it
        for line in iter(file.readline, ""):
            if not line.strip():  # the other cores repeat the first
                break
            key, _, value = line.partition(":")
            facts[key.strip()] = value.strip()
    return facts


def cpu_name() -> str:
    return _cpu_facts().get("model name") or platform.processor() or platform.machine()


def cpu_flags() -> list[str]:
    return _cpu_facts().get("flags", _cpu_facts().get("Features", "")).split()

import json
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import click

from magnet.commands.options import runtime_options
from magnet.io.records import Json, to_json
from magnet.runtime.self_test import SelfTest, run_self_test


@click.command()
@click.argument("named", metavar="[MODEL]", required=False)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object, for a program.")
@runtime_options()
def check(named: str | None, model: str, as_json: bool, **settings: Any) -> None:
    """Verify a bundle's checksums and masks on this machine, and list what the machine has."""
    from magnet.runtime.backends.survey import survey
    from magnet.runtime.machine import describe_machine

    with ThreadPoolExecutor(1) as pool:  # compiling the network leaves a core free
        self_test = pool.submit(run_self_test, named or model, **settings)
        machine = to_json(describe_machine())
        backends = survey()
        if as_json:
            _print_json(self_test, machine, backends)
        else:
            _print_text(self_test, machine, backends)


def _print_text(self_test: Future[SelfTest], machine: Json, backends: Json) -> None:
    from magnet.reports.pages import as_text, fact_rows

    for facts in (machine, backends):
        click.echo(as_text(fact_rows(facts)) + "\n")
    passed = self_test.result()
    click.echo(
        f"passed ({passed.setup.in_words()}): {passed.files} checksums, and mask Dice "
        f"{passed.parity.dice:.4f} on {passed.parity.frames} reference frames"
    )


def _print_json(self_test: Future[SelfTest], machine: Json, backends: Json) -> None:
    """A fault is printed too, before it sets the exit status."""
    error = self_test.exception()
    if error is None:
        verdict = {"passed": True, "error": None} | to_json(self_test.result())
    else:
        verdict = {"passed": False, "error": str(error)}
    click.echo(json.dumps(verdict | {"machine": machine, "backends": backends}, indent=1))
    if error:
        raise error

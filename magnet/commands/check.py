import json
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import click

from magnet.commands.notes import what_ran
from magnet.commands.options import runtime_options
from magnet.runtime import self_test


@click.command()
@click.argument("named", metavar="[MODEL]", required=False)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object, for a program.")
@runtime_options()
def check(named: str | None, model: str, as_json: bool, **settings: Any) -> None:
    """Verify a bundle's checksums and masks on this machine, and list what the machine has."""
    from magnet.reports.pages import as_text, fact_rows
    from magnet.runtime.backends.survey import survey
    from magnet.runtime.machine import describe_machine

    with ThreadPoolExecutor(1) as pool:  # compiling the network leaves a core free
        outcome = pool.submit(self_test.check, named or model, **settings)
        facts = {"machine": describe_machine(), "backends": survey()}
        if as_json:
            _print_json(outcome, facts)
            return
        for table in facts.values():
            click.echo(as_text(fact_rows(table)) + "\n")
        found = outcome.result()
    click.echo(
        f"passed ({what_ran(found)}): {found['files']} checksums, and mask Dice "
        f"{found['parity']['dice']:.4f} on {found['parity']['frames']} reference frames"
    )


def _print_json(outcome: Future[dict[str, Any]], facts: dict[str, Any]) -> None:
    """A fault is printed too, before it sets the exit status."""
    error = outcome.exception()
    if error is None:
        verdict = {"passed": True, "error": None, **outcome.result()}
    else:
        verdict = {"passed": False, "error": str(error)}
    click.echo(json.dumps(verdict | facts, indent=1))
    if error:
        raise error

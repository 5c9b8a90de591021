from concurrent.futures import ThreadPoolExecutor
from typing import Any

import click

from magnet.commands.shared import runtime_options, what_ran
from magnet.runtime import self_test


@click.command()
@click.argument("named", metavar="[MODEL]", required=False)
@runtime_options()
def check(named: str | None, model: str, **settings: Any) -> None:
    """Verify a bundle's checksums and masks on this machine, and list what the machine has."""
    from magnet.pages import as_text, fact_rows
    from magnet.runtime.backends.survey import survey
    from magnet.runtime.machine import describe_machine

    with ThreadPoolExecutor(1) as pool:  # compiling the network leaves a core free
        outcome = pool.submit(self_test.check, named or model, **settings)
        for facts in (describe_machine(), survey()):
            click.echo(as_text(fact_rows(facts)) + "\n")
        found = outcome.result()
    click.echo(
        f"passed ({what_ran(found)}): {found['files']} checksums, and mask Dice "
        f"{found['parity']['dice']:.4f} on {found['parity']['frames']} reference frames"
    )

"""Which backends this machine can use, and for the others the reason and the fix."""

from magnet.errors import BackendError
from magnet.runtime.backends import table
from magnet.runtime.backends.table import Row


def survey() -> dict[str, str]:
    """Each row's state. A backend's second row has its device after its name."""
    states: dict[str, str] = {}
    for row in table.ROWS:
        label = f"{row.name} on {row.device}" if row.name in states else row.name
        states[label] = _state_of(row)
    return states


def _state_of(row: Row) -> str:
    try:
        return row.probe()
    except BackendError as error:
        return str(error)
    except (ImportError, OSError) as error:
        return f"installed, but does not load ({error}); install it again"

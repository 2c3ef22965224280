"""`doctor`."""

import typer

from geombench.cli.common import AddressOption, HomeOption, JsonOption, emit, say


def doctor(
    address: AddressOption = None, home: HomeOption = None, as_json: JsonOption = False
) -> None:
    """Check torch against the GPU, the home, Ray and the W&B login."""
    from geombench.api.doctor import diagnose

    found = diagnose(home=home, address=address)
    lines = [f"{'ok' if check.ok else 'FAIL':4} {check.name}: {check.detail}" for check in found]
    emit({"checks": found}, as_json, lambda _: say("\n".join(lines)))
    if not all(check.ok for check in found):
        raise typer.Exit(1)

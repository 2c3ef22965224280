"""`models`."""

from typing import TYPE_CHECKING, Annotated

import typer

from geombench.cli.common import DeviceOption, HomeOption, JsonOption, emit, print_table, say

if TYPE_CHECKING:
    from geombench.api.models import ModelInfo


def models(
    names: Annotated[
        list[str] | None, typer.Argument(help="Built-in names or file.py:Class. Default: all.")
    ] = None,
    check: Annotated[bool, typer.Option("--check", help="Run the contract suite.")] = False,
    device: DeviceOption = None,
    home: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """List the models, show one's parameters, or check one."""
    from geombench.api.models import describe_models

    found = describe_models(names or (), check=check, device=device)
    show = _show_checks if check else _show_parameters if names else _show_list
    emit({"models": found}, as_json, lambda _: show(found))
    if any(verdict.problem for model in found for verdict in model.checks or ()):
        raise typer.Exit(1)


def _show_list(found: "list[ModelInfo]") -> None:
    print_table(["model", "from"], [(model.name, model.citation) for model in found])


def _show_parameters(found: "list[ModelInfo]") -> None:
    for model in found:
        say(f"{model.name}: {model.citation}")
        ntu, sbu, space = model.defaults["ntu"], model.defaults["sbu"], model.search_space
        print_table(
            ["parameter", "ntu", "sbu", "searched", "meaning"],
            [
                (name, ntu[name], sbu[name], space.get(name, ""), meaning)
                for name, meaning in model.parameters.items()
            ],
        )


def _show_checks(found: "list[ModelInfo]") -> None:
    for model in found:
        for verdict in model.checks or ():
            mark, problem = ("FAIL", f": {verdict.problem}") if verdict.problem else ("ok", "")
            say(f"{mark:4} {model.name} {verdict.check}{problem}")

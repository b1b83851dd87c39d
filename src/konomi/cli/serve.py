"""konomi serve"""

from importlib.util import find_spec
from typing import Annotated

import typer

from konomi.cli.output import ModelFile
from konomi.errors import KonomiError, to_install


def serve(
    file: ModelFile,
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="Any but loopback needs an API key in KONOMI_API_KEY.")
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(metavar="N", min=0, max=65535, help="0 takes any free port.")] = 8000,
    workers: Annotated[int, typer.Option(metavar="N", min=1, max=256, help="Processes; they share the model.")] = 1,
    store: Annotated[
        str | None,
        typer.Option(
            metavar="FILE|ADDRESS",
            help="Take events and changes of items, and keep them in this SQLite file or at postgresql://...",
        ),
    ] = None,
    no_auth: Annotated[
        bool, typer.Option("--no-auth", help="Serve beyond loopback without a key, to anyone who can connect.")
    ] = False,
    allow_host: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="A host name that a proxy passes on to loopback; may be repeated."),
    ] = None,
) -> None:
    """Serve a model over HTTP, and pick up the file whenever it is replaced."""
    if not all(map(find_spec, ("fastapi", "uvicorn", "prometheus_client", "sqlalchemy"))):
        raise KonomiError(f"Serving needs the serve extra; {to_install('serve')}.")

    from konomi.server.access import Access
    from konomi.server.run import run

    run(file, host, port, workers, Access.on(host, no_auth, allow_host or [], bool(store)), store)

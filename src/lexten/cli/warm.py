"""``lexten warm``."""

from lexten import warming
from lexten.cli.output import JsonFlag, print_fields, print_json, progress


def warm(as_json: JsonFlag = False) -> None:
    """Compile the common kernels now, so that later processes on this kind of processor need not.

    \b
    Examples:
      lexten warm
      lexten warm --json
      LEXTEN_CACHE_DIR=/opt/lexten-cache lexten warm
    """
    with progress("Compiling", total=len(list(warming.steps()))) as bar:
        folder = warming.warm(lambda: bar.advance(bar.task_ids[0]))
    report = {"cache": str(folder), "kernels": len(list(folder.iterdir()))}
    if as_json:
        print_json(report)
    else:
        print_fields(report.items())

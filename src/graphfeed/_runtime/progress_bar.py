"""A progress bar on standard error."""

import contextlib
import sys
from collections.abc import Callable, Iterator

#: Moves a bar on by some steps.
Advance = Callable[[int], None]


@contextlib.contextmanager
def progress_bar(
    label: str, total: int | None, show: bool | None, in_bytes: bool = False
) -> Iterator[Advance]:
    """Yields the function that advances it. `show=None` means only in a terminal or notebook."""
    if show is None:
        show = "ipykernel" in sys.modules or bool(sys.stderr and sys.stderr.isatty())
    if not show:
        yield lambda steps: None
        return
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import DownloadColumn, MofNCompleteColumn, Progress

    count = DownloadColumn() if in_bytes else MofNCompleteColumn()
    columns = *Progress.get_default_columns(), count
    with Progress(*columns, console=Console(stderr=True), redirect_stdout=False) as bar:
        task = bar.add_task(escape(label), total=total)
        yield lambda steps: bar.advance(task, steps)

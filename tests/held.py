"""Samples that are still under way when their job fails. Workers must be able to import them."""

import contextlib
import time

from support import eventually

from graphfeed.io.artifact import JOB


class Held:
    """Each leaves marks in `folder`, and ends a while after a file like `until` has appeared.

    With `fail`, the first to be read raises an error as soon as another has begun.
    """

    def __init__(self, folder, count, fail=False, until=f"store/{JOB}/stop-*"):
        self.folder, self.count, self.fail, self.until = folder, count, fail, until

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        (self.folder / f"began-{index}").touch()
        if self.fail:
            with contextlib.suppress(FileExistsError):
                (self.folder / "failed").mkdir()
                eventually(lambda: len(list(self.folder.glob("began-*"))) > 1, 120)
                raise OSError("the machine failed")
        eventually(lambda: any(self.folder.glob(self.until)), 120)
        time.sleep(0.2)  # a job that did not wait would return meanwhile
        (self.folder / f"ended-{index}").touch()
        return index

"""S3 through s3fs, with a large upload's parts retried one by one."""

import contextlib
import os
from functools import partial
from typing import cast

from graphfeed._runtime.parallel import on_threads
from graphfeed._util.aliases import Fields, StorageOptions
from graphfeed._util.extras import import_extra
from graphfeed.io.fsspec_client import FsspecClient
from graphfeed.io.retry import persist
from graphfeed.io.urls import redact

CONNECTIONS = 128
PART_BYTES = 50 << 20
_MOST_PARTS = 10_000
_PARTS_AT_ONCE = 8


class S3Client(FsspecClient):
    def __init__(self, options: StorageOptions) -> None:
        s3fs = import_extra("s3fs", "graphfeed[s3]", "an s3:// URL")
        config = {
            "max_pool_connections": CONNECTIONS,
            "read_timeout": 60,
            "retries": {"total_max_attempts": 1},
            **cast(StorageOptions, options.get("config_kwargs") or {}),
        }
        own = {"config_kwargs": config, "skip_instance_cache": True, "use_listings_cache": False}
        system = s3fs.S3FileSystem(**{**options, **own})
        system.retries = 1  # botocore's tries and s3fs's two loops of them would multiply with ours
        system.connect()  # now: concurrent first calls would each make a session
        super().__init__(system)
        self._options = dict(options)

    def put(self, local: str, path: str, root: str) -> None:
        """s3fs gives up all the parts of an upload when one of them fails."""
        size = os.path.getsize(local)
        if size < 2 * PART_BYTES:
            super().put(local, path, root)
            return
        url, (bucket, key, _) = f"s3://{path}", self._system.split_path(path)
        call = partial(self._system.call_s3, Bucket=bucket, Key=key)

        def request(method: str, **fields: object) -> Fields:
            return persist(lambda: dict(call(method, **fields)), redact(url), url, self._options)

        upload = request("create_multipart_upload")["UploadId"]
        step = max(PART_BYTES, -(-size // _MOST_PARTS))

        def send(number: int) -> Fields:
            with open(local, "rb") as file:
                file.seek((number - 1) * step)
                body = file.read(step)
            reply = request("upload_part", UploadId=upload, PartNumber=number, Body=body)
            return {"PartNumber": number, "ETag": reply["ETag"]}

        try:
            parts = list(on_threads(send, range(1, 1 + -(-size // step)), _PARTS_AT_ONCE))
            request("complete_multipart_upload", UploadId=upload, MultipartUpload={"Parts": parts})
        except Exception:
            with contextlib.suppress(Exception):
                call("abort_multipart_upload", UploadId=upload)
            raise

"""Attributes of a graph in memory, which a plan attaches so that their rows can stay on a device.

They remain the graph's. A script may replace one between passes, and must then get the new rows.
"""

from typing import Any, NamedTuple

import numpy as np
import torch

from graphfeed._util.dtypes import torch_dtype
from graphfeed._util.messages import warn_caller
from graphfeed.loader.attachments import Attachment, Attachments


class Loan(NamedTuple):
    attachment: Attachment
    store: Any
    value: object


def is_matrix(value: object) -> bool:
    """Whether it is a plain table in host memory, which a storage would serve just the same."""
    if type(value) is np.ndarray:
        return value.ndim > 1 and torch_dtype(value.dtype) is not None
    if type(value) is not torch.Tensor or value.layout != torch.strided or value.is_nested:
        return False
    return value.ndim > 1 and value.is_cpu and not value.requires_grad and not value.is_quantized


def give_back(attachments: Attachments, loans: tuple[Loan, ...]) -> Attachments:
    lent = {loan.attachment for loan in loans}
    return Attachments(tuple(item for item in attachments.items if item not in lent))


def give_back_replaced(attachments: Attachments, loans: tuple[Loan, ...], data: Any) -> Attachments:
    for loan in (loan for loan in loans if loan.attachment in attachments.items):
        attachment, store, value = loan
        mine = any(store is each for each in data.stores)
        if not mine or store.get(attachment.name) is not value or not is_matrix(value):
            attachments = give_back(attachments, (loan,))
            warn_caller(
                f"{attachment} was replaced after plan(), and is read without the plan. "
                "Call plan() again."
            )
    return attachments

"""The examples and Lightning, where neither pyg-lib nor torch-sparse need be installed."""

import json
import re
import runpy
import socket
import sys
from functools import partial

import pytest
import torch
from support import ROOT, need, run_script

need("pyg")

from pyg_graphs import graph  # noqa: E402

from graphfeed.pyg import NeighborLoader  # noqa: E402

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:::lightning")]


@pytest.mark.parametrize(
    ("name", "floor"), [("node", 60), ("link", 55), ("hetero", 45), ("temporal", 35)]
)
def test_an_example_learns(name, floor, monkeypatch, capsys, request):
    request.addfinalizer(partial(torch.set_num_threads, torch.get_num_threads()))
    torch.set_num_threads(1)  # on a busy machine, tiny operations would wait for each other
    monkeypatch.syspath_prepend(ROOT / "examples")
    monkeypatch.setattr(sys, "argv", ["", "--nodes=1500", "--runs=1"])
    runpy.run_path(str(ROOT / "examples" / f"switch_pyg_{name}.py"))
    assert float(re.findall(r"mean: ([\d.]+)%", capsys.readouterr().out)[0]) > floor


def fit(folder, loaders, resume=None, **options):
    """The nodes of each batch of two epochs, with the seeds apart."""
    lightning, seen = need("lightning"), []

    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.layer = torch.nn.Linear(3, 1)

        def training_step(self, batch):
            seen.append((batch.input_id.tolist(), batch.n_id.tolist()))
            return self.layer(batch.x).sum()

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), lr=0.1)

    options |= {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    trainer = lightning.Trainer(default_root_dir=folder, accelerator="cpu", max_epochs=2, **options)
    trainer.fit(Model(), loaders, ckpt_path=resume)
    return seen, trainer


def shuffled(**options):
    return NeighborLoader(graph(False), [1], range(20), batch_size=5, shuffle=True, **options)


def test_lightning_resumes_within_an_epoch(tmp_path):
    saving = need("lightning").pytorch.callbacks.ModelCheckpoint
    every_step = saving(tmp_path, "{step}", every_n_train_steps=1, save_top_k=-1)
    unbroken, _ = fit(tmp_path, shuffled(), callbacks=[every_step])
    resumed, _ = fit(tmp_path, shuffled(seed=9), tmp_path / "step=5.ckpt")
    assert (len(unbroken), resumed) == (8, unbroken[5:])


def test_lightning_s_ranks_share_each_epoch(tmp_path):
    need("lightning")
    script = """
        import json, os
        from pyg_loaders.test_pyg_training import fit, shuffled

        loader = shuffled(seed=int(os.environ.get("LOCAL_RANK", 0)))
        seen, trainer = fit(".", loader, devices=2, strategy="ddp")
        with open(f"{trainer.global_rank}.json", "w") as file:
            json.dump([seeds for seeds, _ in seen], file)
        trainer.strategy.barrier()
    """
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(probe.getsockname()[1])}
    run_script(tmp_path, script, GLOO_SOCKET_IFNAME="lo", **address)
    seen = torch.tensor([json.loads((tmp_path / f"{rank}.json").read_text()) for rank in (0, 1)])
    first, second = seen[:, :2].flatten().tolist(), seen[:, 2:].flatten().tolist()
    assert sorted(first) == sorted(second) == list(range(20))
    assert first != second

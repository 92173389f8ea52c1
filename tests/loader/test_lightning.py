import json
import socket

import pytest
import torch
from support import NODES, assert_same, need, run_script, sampled

import graphfeed as gf

L = need("lightning")

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:::lightning")]

X = torch.arange(NODES * 2.0).view(-1, 2) / NODES


class Model(L.LightningModule):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.layer, self.seen, self.validated = torch.nn.Linear(2, 1), [], []

    def forward(self, batch):
        inputs, _, blocks = batch
        assert torch.equal(blocks[0].srcdata["x"], X[inputs])
        return self.layer(blocks[-1].dstdata["x"])

    def training_step(self, batch):
        self.seen.append(batch[1].tolist())
        return self(batch).square().mean()

    def validation_step(self, batch):
        self.validated += batch[1].tolist()
        self.log("loss", self(batch).square().mean(), batch_size=len(batch[1]))

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1)


def loader_of(**options):
    loader = gf.GraphDataLoader(sampled(48, shuffle=True), **options)
    loader.attach_ndata("x", X)
    return loader


def trainer_of(folder, **options):
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    options = {"enable_checkpointing": "callbacks" in options, **quiet, **options}
    return L.Trainer(default_root_dir=folder, accelerator="cpu", **options)


def seeds_of(loader, epochs):
    return [batch[1].tolist() for _ in range(epochs) for batch in loader]


@pytest.mark.parametrize("workers", [0, 2])
def test_fit_validate_and_predict(tmp_path, workers):
    model, trainer = Model(), trainer_of(tmp_path, max_epochs=3)
    trainer.fit(model, loader_of(shuffle=True, seed=3, num_workers=workers), loader_of())
    assert model.seen == seeds_of(loader_of(shuffle=True, seed=3), 3)
    model.validated.clear()
    [metrics] = trainer.validate(model, loader_of(), verbose=False)
    assert (sorted(model.validated), list(metrics)) == (list(range(48)), ["loss"])
    predictions = trainer_of(tmp_path).predict(model, loader_of())
    assert_same(predictions, [model(batch).detach() for batch in loader_of()])


@pytest.mark.parametrize("step", [1, 8, 11, 12])
def test_a_checkpoint_resumes_where_it_was_taken(tmp_path, step):
    every_step = L.pytorch.callbacks.ModelCheckpoint(
        tmp_path, "{step}", every_n_train_steps=1, save_top_k=-1
    )
    unbroken, resumed = Model(), Model()
    trainer_of(tmp_path, max_epochs=3, callbacks=[every_step]).fit(
        unbroken, loader_of(shuffle=True)
    )
    trainer_of(tmp_path, max_epochs=3).fit(
        resumed, loader_of(shuffle=True, seed=99), ckpt_path=tmp_path / f"step={step}.ckpt"
    )
    assert resumed.seen == unbroken.seen[step:]
    assert_same(dict(resumed.state_dict()), dict(unbroken.state_dict()))


def test_a_checkpoint_from_the_end_of_an_epoch(tmp_path):
    # Lightning loads no loader state from such a checkpoint, so the seed must be given again.
    first, second = Model(), Model()
    trainer = trainer_of(tmp_path, max_epochs=1)
    trainer.fit(first, loader_of(shuffle=True, seed=3), loader_of())
    trainer.save_checkpoint(tmp_path / "end.ckpt")
    trainer_of(tmp_path, max_epochs=3).fit(
        second, loader_of(shuffle=True, seed=3), loader_of(), ckpt_path=tmp_path / "end.ckpt"
    )
    assert first.seen + second.seen == seeds_of(loader_of(shuffle=True, seed=3), 3)


def test_two_process_ddp(tmp_path):
    script = """
        import json
        from loader.test_lightning import Model, loader_of, trainer_of

        model, trainer = Model(), trainer_of(".", max_epochs=2, devices=2, strategy="ddp")
        trainer.fit(model, loader_of(shuffle=True, use_ddp=True), loader_of(use_ddp=True))
        with open(f"rank{trainer.global_rank}.json", "w") as file:
            json.dump([model.seen, model.layer.weight.tolist()], file)
        trainer.strategy.barrier()
    """
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = str(probe.getsockname()[1])
    run_script(tmp_path, script, MASTER_ADDR="127.0.0.1", MASTER_PORT=port, GLOO_SOCKET_IFNAME="lo")
    first, second = (json.loads((tmp_path / f"rank{k}.json").read_text()) for k in range(2))
    expected = seeds_of(loader_of(shuffle=True, seed=0), 2)
    assert (first[0], second[0]) == (expected[0::2], expected[1::2])
    assert first[1] == second[1] != Model().layer.weight.tolist()


@pytest.mark.parametrize(
    "options", [{}, {"shuffle": True}, {"sampler": torch.utils.data.RandomSampler(range(6))}]
)
def test_overfit_batches_are_the_same_in_every_epoch(tmp_path, options):
    model, loader = Model(), loader_of(**options)
    trainer_of(tmp_path, max_epochs=3, overfit_batches=2).fit(model, loader, loader_of())
    assert model.seen == seeds_of(loader_of(), 1)[:2] * 3
    assert seeds_of(loader, 1)[:2] != model.seen[:2]


def test_a_loader_that_is_made_anew_for_each_epoch_goes_on_through_the_epochs(tmp_path):
    class Reloading(Model):
        def train_dataloader(self):
            return loader_of(shuffle=True, seed=3)

    model = Reloading()
    trainer_of(tmp_path, max_epochs=3, reload_dataloaders_every_n_epochs=1).fit(model)
    assert model.seen == seeds_of(loader_of(shuffle=True, seed=3), 3)

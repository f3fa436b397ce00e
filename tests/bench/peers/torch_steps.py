"""The steps of trainer/examples/step_times.rs in PyTorch. Prints each one's median microseconds as JSON."""

import json
import statistics
import sys
import time
from collections.abc import Callable
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy
from torch.nn.functional import mse_loss

Step = Callable[[], None]
AUTOENCODER = [51, 43, 35, 26, 18, 26, 35, 43, 51]
ENCODER_MODULES = 8


def dense(widths: list[int], activation: type[nn.Module]) -> nn.Sequential:
    layers = [layer for pair in pairwise(widths) for layer in (nn.Linear(*pair), activation())]
    return nn.Sequential(*layers[:-1])


def descend(optimiser: torch.optim.Optimizer, loss: Tensor) -> None:
    optimiser.zero_grad()
    loss.backward(inputs=optimiser.param_groups[0]["params"])
    optimiser.step()


def slope_signs(network: nn.Module, rows: Tensor) -> Tensor:
    rows = rows.detach().requires_grad_()
    return torch.autograd.grad(mse_loss(network(rows), rows), rows)[0].sign_()


def autoencoder(hardening: str, batch: int) -> Step:
    network, rows = dense(AUTOENCODER, nn.Tanh), torch.rand(batch, 51)
    encode, decode = network[:ENCODER_MODULES], network[ENCODER_MODULES:]
    optimiser = torch.optim.Adamax(network.parameters(), 1e-3, foreach=True)

    def adversarial() -> Tensor:
        attacked = rows
        for _ in range(5):
            attacked = attacked.add(slope_signs(network, attacked), alpha=0.005)
        code = encode(attacked)
        return mse_loss(decode(code), rows) + 0.091 * 18 / 51 * mse_loss(code, encode(rows))

    def sensitivity() -> Tensor:
        code, noisy = encode(rows), encode(rows + 0.02 * torch.randn_like(rows))
        return (decode(code) - rows).norm(dim=1).mean() + (code - noisy).norm(dim=1).mean()

    loss = {"adversarial": adversarial, "sensitivity": sensitivity}.get(
        hardening, lambda: mse_loss(network(rows), rows)
    )
    return lambda: descend(optimiser, loss())


def attack(batch: int) -> Step:
    network, rows = dense(AUTOENCODER, nn.Tanh).requires_grad_(False), torch.rand(batch, 51)

    def step() -> None:
        rows.sub_(slope_signs(network, rows), alpha=1e-3)

    return step


class Recurrent(nn.Module):
    def __init__(self, steps: int) -> None:
        super().__init__()
        self.steps, self.layers, self.head = steps, nn.LSTM(43 // steps, 50, 2, batch_first=True), nn.Linear(50, 1)

    def forward(self, rows: Tensor) -> Tensor:
        return self.head(self.layers(rows.view(len(rows), self.steps, -1))[0][:, -1])


def classifier(network: nn.Module, batch: int) -> Step:
    rows, labels = torch.rand(batch, 43), torch.rand(batch, 1).round()
    optimiser = torch.optim.Adam(network.parameters(), 1e-3, fused=True)
    return lambda: descend(optimiser, cross_entropy(network(rows), labels))


def gan(batch: int) -> Step:
    generator, discriminator = dense([45, 20, 30, 44], nn.ReLU), dense([44, 30, 50, 1], nn.ReLU)
    forger, judge = (torch.optim.Adam(network.parameters(), 1e-3, fused=True) for network in (generator, discriminator))
    noise, real = torch.rand(batch, 45), torch.rand(batch, 44)
    labels = torch.cat([torch.zeros(batch, 1), torch.ones(batch, 1)])

    def step() -> None:
        forged = generator(noise)
        descend(judge, cross_entropy(discriminator(torch.cat([real, forged.detach()])), labels))
        descend(forger, cross_entropy(discriminator(forged), labels[:batch]))

    return step


def median_us(step: Step, threads: int, span: float) -> float:
    torch.set_num_threads(threads)
    step()
    times: list[float] = []
    while len(times) < 3 or sum(times) < span:
        start = time.perf_counter()
        step()
        times.append(time.perf_counter() - start)
    return 1e6 * statistics.median(times)


def main() -> None:
    torch.set_flush_denormal(True)
    steps = {"pgd_407": attack(407)}
    for batch in (32, 1024):
        steps |= {f"{name}_{batch}": autoencoder(name, batch) for name in ("autoencoder", "adversarial", "sensitivity")}
        networks = {"mlp": dense([43, 24, 12, 1], nn.ReLU), "lstm": Recurrent(1), "lstm_sequence": Recurrent(43)}
        steps |= {f"{name}_{batch}": classifier(network, batch) for name, network in networks.items()}
        steps[f"gan_{batch}"] = gan(batch)
    # Small steps are quicker on one thread, so PyTorch gets the better of the two.
    span = float(sys.argv[1]) / 2
    print(json.dumps({name: min(median_us(step, threads, span) for threads in (1, 2)) for name, step in steps.items()}))


if __name__ == "__main__":
    main()

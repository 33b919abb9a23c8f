"""What a patched run would gain from larger batches, torch.compile or int8 linear layers."""

import argparse
from pathlib import Path

import torch
from measuring import seconds
from torch.profiler import profile

import vicd
from vicd.engine.hardware import Hardware
from vicd.engine.kernels import FastLinear
from vicd.engine.patching import Engine

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("circuit", type=Path)
parser.add_argument("pairs", type=Path)
options = parser.parse_args()
torch.set_grad_enabled(False)
circuit = vicd.load_circuit(options.circuit)
model, pairs = vicd.load_model(circuit.model.name), vicd.load_pairs(options.pairs).items[:32]
pixels = torch.stack([torch.stack([model.pixels(side) for side in p.images()]) for p in pairs])


def patched_run(size=8, change=None):
    engine = Engine(model.vit, Hardware.choose("cpu"))
    plan, (batch, streams) = engine.plan(circuit.mask), engine.load(*pixels[:size].unbind(1))
    for step in plan[:-1] if change else ():
        change(step.sublayer)
    return lambda: engine.logits(plan, batch, streams, {0: batch.input_change})


def linear_layers(sublayer):
    return [module for module in sublayer.modules() if isinstance(module, FastLinear)]


def compiled(sublayer):
    for layer in linear_layers(sublayer):
        layer.weight = layer.weight.to_dense()  # The compiler packs them itself.
    sublayer.compile(options={"freezing": True})


def in_int8(sublayer):
    for layer in linear_layers(sublayer):
        weight = layer.weight.to_dense().float()
        scales, zeros = weight.abs().amax(dim=1) / 127, torch.zeros(len(weight), dtype=torch.long)
        rounded = torch.quantize_per_channel(weight, scales, zeros, 0, torch.qint8)
        packed = torch.ops.quantized.linear_prepack(rounded, layer.bias.float())
        after = torch.nn.functional.gelu if layer.gelu else torch.nn.Identity()
        layer.forward = lambda inputs, packed=packed, after=after: after(
            torch.ops.quantized.linear_dynamic(inputs.float(), packed, True)
        )


plain = patched_run()
exact, usual = plain(), min(seconds(plain) for _ in range(5)) / 8
with profile() as profiled:
    plain()
own = {event.key: event.self_cpu_time_total for event in profiled.key_averages()}
products = sum(own[key] for key in own if any(k in key for k in ("mm", "linear", "attention")))
print(f"{usual * 1000:.1f} ms a pair, {products / sum(own.values()):.0%} of it in matrix products")

torch._dynamo.config.recompile_limit = 100
for name, size, change in (
    ("32 in a batch, and not 8", 32, None),
    ("int8", 8, in_int8),
    ("torch.compile", 8, compiled),
):
    run = patched_run(size, change)
    first, taken = seconds(run), min(seconds(run) for _ in range(5)) / size
    error = (run()[:8] - exact).abs().max()
    print(f"| {name} | {usual / taken:.2f}× | {error:.1g} | {first:.1f} s |", flush=True)

"""auto-circuit's ACDC on a transformer of a ViT's shape, scaled to the edges of vicd's graph.

It needs its own environment: see docs/benchmarks.md. The weights are random, because ACDC's time
per edge does not depend on them.
"""

import argparse
import random
import statistics
import time
from collections import defaultdict
from unittest.mock import Mock, patch

import timm
import torch
from auto_circuit.data import PromptDataLoader, PromptDataset
from auto_circuit.prune_algos import ACDC
from auto_circuit.utils.graph_utils import patchable_model
from transformer_lens import HookedTransformer, HookedTransformerConfig

SHAPES = {"vit-ti": ("vit_tiny_patch16_224", 3), "vit-b": ("vit_base_patch16_224", 12)}
LAYERS, TOKENS, CLASSES, TESTS_PER_LAYER = 12, 197, 1000, 3

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("model", choices=SHAPES)
parser.add_argument("--pairs", type=int, default=2)
options = parser.parse_args()
architecture, heads = SHAPES[options.model]
torch.set_grad_enabled(False)


def block_of(edge) -> int:
    return int(edge.dest.module_name.split(".")[1])


def pass_seconds() -> float:
    vit, pixels, times = timm.create_model(architecture).eval(), torch.randn(8, 3, 224, 224), []
    for _ in range(3):
        start = time.perf_counter()
        vit(pixels)
        times.append(time.perf_counter() - start)
    return min(times) * options.pairs / 8


class Stopwatch(Mock):
    """Stands in for ACDC's progress bar, and so times its own loop, one edge at a time."""

    def __iter__(self):
        for item in self.items:
            start = time.perf_counter()
            yield item
            if hasattr(item, "dest"):
                seconds_by_block[block_of(item)].append(time.perf_counter() - start)


config = HookedTransformerConfig(
    n_layers=LAYERS,
    n_heads=heads,
    d_head=64,
    d_model=64 * heads,
    n_ctx=TOKENS,
    d_vocab=CLASSES,
    act_fn="gelu",
    attention_dir="bidirectional",
    use_attn_result=True,
    use_attn_in=True,
    use_hook_mlp_in=True,
    device="cpu",
)
model = patchable_model(HookedTransformer(config).eval(), True, "last_seq", separate_qkv=False)
own_edges, edges = len(model.edges), sorted(model.edges, key=str)
random.Random(0).shuffle(edges)
by_block = ([edge for edge in edges if block_of(edge) == block] for block in range(LAYERS))
model.edges = {edge for block in by_block for edge in block[:TESTS_PER_LAYER]}

signal, baseline = torch.randint(CLASSES, (2, options.pairs, TOKENS))
answers = list(torch.zeros(options.pairs, 1, dtype=torch.long))
prompts = PromptDataset(signal, baseline, answers, answers)
loader = PromptDataLoader(prompts, None, 0, batch_size=options.pairs)
seconds_by_block = defaultdict(list)
with patch.object(ACDC, "tqdm", lambda items: Stopwatch(items=items)):
    ACDC.acdc_prune_scores(model, loader, None, tao_exps=[-2], tao_bases=[1])

# vicd's edges into each block's attention and MLP. Those into the logits are counted as free.
our_edges = [2 * (1 + block * (heads + 1)) + heads for block in range(LAYERS)]
total = sum(n * statistics.median(seconds_by_block[block]) for block, n in enumerate(our_edges))
one_pass = pass_seconds()
print(f"{total / one_pass:.0f} passes of {one_pass:.3f} s; its own graph has {own_edges} edges")

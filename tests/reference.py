"""Patching and pruning straight from their definitions, on the source libraries' own modules."""

from types import SimpleNamespace

import torch


def _timm_parts(module):
    def block(source):
        return SimpleNamespace(
            norm=source.norm1,
            qkv=lambda x: source.attn.qkv(x).chunk(3, dim=-1),
            out=source.attn.proj,
            scale=source.ls1,
            heads=source.attn.num_heads,
            mlp=lambda x: source.ls2(source.mlp(source.norm2(x))),
        )

    return (
        lambda pixels: module.norm_pre(module._pos_embed(module.patch_embed(pixels))),
        [block(source) for source in module.blocks],
        lambda stream: module.forward_head(module.norm(stream)),
    )


def _transformers_parts(module):
    def block(source):
        attention = source.attention
        return SimpleNamespace(
            norm=source.layernorm_before,
            qkv=lambda x: (attention.q_proj(x), attention.k_proj(x), attention.v_proj(x)),
            out=attention.o_proj,
            scale=lambda x: x,
            heads=attention.num_attention_heads,
            mlp=lambda x: source.mlp(source.layernorm_after(x)),
        )

    return (
        module.vit.embeddings,
        [block(source) for source in module.vit.layers],
        lambda stream: module.classifier(module.vit.layernorm(stream)[:, 0]),
    )


def _run(module, pixels, baseline_outputs=None, gates=None):
    """Each receiver adds up every earlier sender: live on a kept edge, else from the baseline."""
    embed, blocks, readout = (_transformers_parts if hasattr(module, "vit") else _timm_parts)(
        module
    )
    outputs, biases, inputs = {"input": embed(pixels)}, 0, {}

    def read(receiver):
        inputs[receiver] = biases + sum(
            live
            if baseline_outputs is None
            else torch.lerp(baseline_outputs[s], live, gates.get(f"{s}->{receiver}", 0))
            for s, live in outputs.items()
        )
        return inputs[receiver]

    for layer, block in enumerate(blocks):
        parts = [x.chunk(block.heads, dim=-1) for x in block.qkv(block.norm(read(f"a{layer}")))]
        columns = block.out.weight.chunk(block.heads, dim=1)
        for head, (query, key, value, out) in enumerate(zip(*parts, columns, strict=True)):
            pattern = (query @ key.mT / query.shape[-1] ** 0.5).softmax(dim=-1)
            outputs[f"a{layer}.h{head}"] = block.scale(pattern @ value @ out.T)
        biases = biases + block.scale(block.out.bias)
        outputs[f"m{layer}"] = block.mlp(read(f"m{layer}"))
    return readout(read("logits")), outputs, inputs


@torch.no_grad()
def patched_logits(module, signal, baseline, edges):
    return gated_logits(module, signal, baseline, dict.fromkeys(edges, 1))


def gated_logits(module, signal, baseline, gates):
    return _run(module, signal, _run(module, baseline)[1], gates)[0]


@torch.enable_grad()
def attributions(module, signal, baseline, score, shares, all_edges):
    """By edge, the mean over `shares` of (signal − baseline output) · the receiver's gradient."""
    ours, theirs = (_run(module, side)[1] for side in (signal, baseline))
    totals = dict.fromkeys(all_edges, 0)
    for share in shares:
        logits, _, inputs = _run(module, torch.lerp(baseline, signal, share).requires_grad_())
        pulls = torch.autograd.grad(score(logits).sum(), list(inputs.values()))
        for edge in all_edges:
            sender, receiver = edge.split("->")
            pull = pulls[list(inputs).index(receiver)]
            totals[edge] += ((ours[sender] - theirs[sender]) * pull).sum().item() / len(shares)
    return totals


def prune(module, signal, baseline, score, threshold, all_edges):
    """`all_edges` is ordered by receiver, then by sender."""
    kept = set(all_edges)
    current = score(patched_logits(module, signal, baseline, kept))
    for edge in reversed(all_edges):
        receiver = edge.split("->")[1]
        if receiver != "logits" and receiver not in map(_source, kept):
            kept.remove(edge)
            continue
        without = score(patched_logits(module, signal, baseline, kept - {edge}))
        if current - without < threshold:
            kept.remove(edge)
            current = without
    return live_edges(kept)


def _source(edge):
    """The receiver that an edge's sender is computed from."""
    return edge.split("->")[0].split(".")[0]


def live_edges(edges):
    """The edges of every path from the input to the logits, one path at a time."""

    def paths(node):
        if node == "logits":
            yield []
        for edge in edges:
            if _source(edge) == node:
                yield from ([edge, *rest] for rest in paths(edge.split("->")[1]))

    return {edge for path in paths("input") for edge in path}

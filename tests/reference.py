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


def _run(module, pixels, baseline_outputs=None, edges=()):
    """Each receiver adds up every earlier sender: live on a kept edge, else from the baseline."""
    embed, blocks, readout = (_transformers_parts if hasattr(module, "vit") else _timm_parts)(
        module
    )
    outputs, biases = {"input": embed(pixels)}, 0

    def read(receiver):
        return biases + sum(
            live if baseline_outputs is None or f"{s}->{receiver}" in edges else baseline_outputs[s]
            for s, live in outputs.items()
        )

    for layer, block in enumerate(blocks):
        parts = [x.chunk(block.heads, dim=-1) for x in block.qkv(block.norm(read(f"a{layer}")))]
        columns = block.out.weight.chunk(block.heads, dim=1)
        for head, (query, key, value, out) in enumerate(zip(*parts, columns, strict=True)):
            pattern = (query @ key.mT / query.shape[-1] ** 0.5).softmax(dim=-1)
            outputs[f"a{layer}.h{head}"] = block.scale(pattern @ value @ out.T)
        biases = biases + block.scale(block.out.bias)
        outputs[f"m{layer}"] = block.mlp(read(f"m{layer}"))
    return readout(read("logits")), outputs


@torch.no_grad()
def patched_logits(module, signal, baseline, edges):
    return _run(module, signal, _run(module, baseline)[1], set(edges))[0]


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

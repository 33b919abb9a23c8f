"""Patching and pruning straight from their definitions, on the source libraries' own modules."""

from collections import namedtuple
from contextlib import ExitStack

import torch

Parts = namedtuple("Parts", ["embed", "blocks", "readout"])
_SECOND_NORMS = ("norm2", "ln_2", "layer_norm2", "layernorm_after")
_OUTPUT_LAYERS = ("attn.proj", "o_proj", "out_proj")


def _heads(norm, qkv, out, scale, count):
    def attention(stream):
        parts = [x.chunk(count, dim=-1) for x in qkv(norm(stream))]
        written = [
            scale((query @ key.mT / query.shape[-1] ** 0.5).softmax(dim=-1) @ value @ columns.T)
            for query, key, value, columns in zip(*parts, out.weight.chunk(count, 1), strict=True)
        ]
        return written, scale(out.bias)

    return attention


def _timm_parts(module):
    def block(source):
        def qkv(normed):
            return source.attn.qkv(normed).chunk(3, dim=-1)

        return (
            _heads(source.norm1, qkv, source.attn.proj, source.ls1, source.attn.num_heads),
            lambda stream: source.ls2(source.mlp(source.norm2(stream))),
        )

    return Parts(
        lambda pixels: module.norm_pre(module._pos_embed(module.patch_embed(pixels))),
        [block(source) for source in module.blocks],
        lambda stream: module.forward_head(module.norm(stream)),
    )


def _transformers_parts(module):
    def block(source):
        own = source.attention

        def qkv(normed):
            return own.q_proj(normed), own.k_proj(normed), own.v_proj(normed)

        return (
            _heads(source.layernorm_before, qkv, own.o_proj, torch.clone, own.num_attention_heads),
            lambda stream: source.mlp(source.layernorm_after(stream)),
        )

    return Parts(
        module.vit.embeddings,
        [block(source) for source in module.vit.layers],
        lambda stream: module.classifier(module.vit.layernorm(stream)[:, 0]),
    )


def observed_parts(forward, blocks, heads):
    """For any family: its own blocks are run, and only their inputs and one matrix are changed."""
    seen = {}

    def embed(pixels):
        seen["pixels"] = pixels
        with ExitStack() as hooks:
            for block in blocks:
                hook = block.register_forward_pre_hook
                hooks.enter_context(hook(lambda b, *call: seen.update({b: call}), with_kwargs=True))
            forward(pixels)
        return seen[blocks[0]][0][0]

    def sublayers(block):
        named = dict(block.named_modules())
        second_norm = next(named[name] for name in _SECOND_NORMS if name in named)
        out = next(layer for name, layer in named.items() if name.endswith(_OUTPUT_LAYERS))

        def run(stream, mlp_reads=None):
            """What the attention writes, and what the MLP writes."""

            def between(norm, inputs):
                seen["between"] = inputs[0]
                return mlp_reads

            (_, *arguments), options = seen[block]
            with second_norm.register_forward_pre_hook(between):
                after = block(stream, *arguments, **options)
            return seen["between"] - stream, after - seen["between"]

        def attention(stream):
            whole, written = out.weight.data, []
            owners = torch.arange(whole.shape[1]) // (whole.shape[1] // heads)
            for head in range(-1, heads):
                out.weight.data = whole * (owners == head)
                written.append(run(stream)[0])
            out.weight.data = whole
            return [with_bias - written[0] for with_bias in written[1:]], written[0]

        return attention, lambda stream: run(stream, stream)[1]

    def readout(stream):
        with blocks[-1].register_forward_hook(lambda *_: stream):
            return forward(seen["pixels"])

    return Parts(embed, list(map(sublayers, blocks)), readout)


def _run(module, pixels, carried=lambda sender, receiver, output: output):
    """Each receiver adds up what each edge carries from an earlier sender."""
    if not isinstance(module, Parts):
        module = (_transformers_parts if hasattr(module, "vit") else _timm_parts)(module)
    outputs, biases, inputs = {"input": module.embed(pixels)}, 0, {}

    def read(receiver):
        inputs[receiver] = biases + sum(carried(s, receiver, h) for s, h in outputs.items())
        return inputs[receiver]

    for layer, (attention, mlp) in enumerate(module.blocks):
        heads, bias = attention(read(f"a{layer}"))
        outputs |= {f"a{layer}.h{head}": written for head, written in enumerate(heads)}
        biases = biases + bias
        outputs[f"m{layer}"] = mlp(read(f"m{layer}"))
    return module.readout(read("logits")), outputs, inputs


@torch.no_grad()
def patched_logits(module, signal, baseline, edges):
    return gated_logits(module, signal, baseline, dict.fromkeys(edges, 1))


def gated_logits(module, signal, baseline, gates):
    before = sender_outputs(module, baseline)

    def carried(sender, receiver, live):
        return torch.lerp(before[sender], live, gates.get(f"{sender}->{receiver}", 0))

    return _run(module, signal, carried)[0]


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


@torch.enable_grad()
def edge_effects(module, signal, baseline, score, edges):
    """By edge and token, the change that it carries · the gradient at its receiver."""
    before = sender_outputs(module, baseline)

    def carried(sender, receiver, live):
        return torch.lerp(before[sender], live, float(f"{sender}->{receiver}" in edges))

    logits, outputs, inputs = _run(module, signal.clone().requires_grad_(), carried)
    pulls = torch.autograd.grad(score(logits).sum(), list(inputs.values()), materialize_grads=True)
    pulls, ends = dict(zip(inputs, pulls, strict=True)), (edge.split("->") for edge in edges)
    return {f"{s}->{r}": ((outputs[s] - before[s]) * pulls[r]).sum(-1)[0].detach() for s, r in ends}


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


def sender_outputs(module, pixels):
    return _run(module, pixels)[1]


def steered_logits(module, pixels, directions, strengths):
    """Each edge carries its sender's output, less its own share of that sender's direction."""

    def carried(sender, receiver, h):
        v, strength = directions[sender], strengths.get(f"{sender}->{receiver}", 0)
        amount = (h * v).sum(dim=-1, keepdim=True) / ((v * v).sum(dim=-1, keepdim=True) + 1e-8)
        return h - strength * amount.relu() * v

    return _run(module, pixels, carried)[0]

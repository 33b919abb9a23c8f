"""Edge attribution patching: each edge's effect to first order, for all edges at once."""

from collections.abc import Sequence

import torch

from vicd.engine.gating import Loss, PerEdge, Table, inner_products, pull_of_loss
from vicd.engine.patching import Engine
from vicd.models.vit import Output, Pixels, Stream


@torch.no_grad()
def attribute(
    engine: Engine, signal: Pixels, baseline: Pixels, score: Loss, shares: Sequence[float]
) -> PerEdge:
    """(signal − baseline output of the sender) · the score's gradient at the receiver.

    The gradient is averaged over inputs that lie `shares` of the way from baseline to signal.
    """
    batch, _ = engine.load(signal, baseline)
    start, total, outputs = batch.baseline[0], torch.zeros(()), None
    for share in shares:
        pulls, reached = _gradients(engine, start + share * batch.input_change, score)
        total, outputs = pulls.add_(total), reached if share == 1 else outputs
    if outputs is None:
        outputs = engine.load(baseline, signal)[0].baseline

    graph, changes = engine.graph, start.new_empty(len(outputs), *start.shape)
    for sender, (ours, theirs) in enumerate(zip(outputs, batch.baseline, strict=True)):
        changes[sender] = engine.vit.written(sender, ours.float() - theirs)
    return inner_products(changes, total).cpu() * torch.from_numpy(graph.full()) / len(shares)


def _gradients(engine: Engine, stream: Stream, score: Loss) -> tuple[Table, list[Output]]:
    """The gradient at each receiver's own input, and each sender's output."""
    outputs, traces = [stream], []
    for sublayer in engine.sublayers:
        with torch.enable_grad():
            read = stream.detach().requires_grad_()
            sent = sublayer(read)
            written = sublayer.write(sent)
        traces.append((read, written))
        outputs += [output.detach() for output in sent]
        stream = stream + written

    pulls = stream.new_empty(len(traces) + 1, *stream.shape)
    _, downstream = pull_of_loss(engine, stream, score)
    pulls[-1] = downstream
    for receiver in reversed(range(len(traces))):
        read, written = traces.pop()
        (pulls[receiver],) = torch.autograd.grad(written, read, downstream.to(written))
        downstream = downstream + pulls[receiver]
    return pulls, outputs

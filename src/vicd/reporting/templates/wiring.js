// One state (a size, a part of the overlay, a chosen node or edge), and one function that draws it.

const byId = (id) => document.getElementById(id);
const { sizes, heat } = JSON.parse(byId("data").textContent);
const nodes = [...document.querySelectorAll(".node")];
const cells = document.querySelectorAll(".cell");
const edges = [...document.querySelectorAll(".wire")].reverse().map((wire, rank) => {
  const name = wire.dataset.edge;
  const [sender, receiver] = name.split("->");
  const source = sender.split(".")[0]; // A head reads through its layer's shared input.
  return { name, sender, source, receiver, rank, wire, cell: cells[rank] };
});
const showEffect = heat && heatPanel("effect", heat, heat.effects, [255, 30, 0], (sum) => sum.toPrecision(2));
const showAttention = heat && heatPanel("attention", heat, heat.attention, [255, 200, 0],
  (sum) => `${Math.round(100 * sum)}% on patches`);
let chosen = null;

function partOf(edge, size) {
  const ours = size ? size.has[edge.rank] === "1" : "ours" in edge.wire.dataset;
  const theirs = "theirs" in edge.wire.dataset;
  return ours && theirs ? "both" : ours ? "ours" : theirs ? "theirs" : null;
}

// The edges that lead on from `starts`, all of them or only each node's main one.
function walk(among, starts, from, to, onlyMain) {
  const leaving = Map.groupBy(among, (edge) => edge[from]);
  const reached = new Set(starts);
  const found = [];
  for (const node of reached) {
    for (const edge of (leaving.get(node) ?? []).slice(0, onlyMain ? 1 : undefined)) {
      found.push(edge);
      reached.add(edge[to]);
    }
  }
  return found;
}

function focus(shown) {
  const isEdge = chosen.includes("->");
  const source = chosen.split("->")[0].split(".")[0];
  const outgoing = shown.filter((edge) => [edge.name, edge.sender, edge.source].includes(chosen));
  const incoming = isEdge ? [] : shown.filter((edge) => edge.receiver === source);
  const paths = (onlyMain) => [
    ...walk(shown, [source], "receiver", "source", onlyMain),
    ...walk(shown, outgoing.slice(0, onlyMain ? 1 : undefined).map((edge) => edge.receiver), "source", "receiver", onlyMain),
  ];
  const own = [...incoming, ...outgoing];
  return { own, mapped: outgoing.length ? outgoing : incoming, visible: [...own, ...paths(false)], bold: [...own, ...paths(true)] };
}

function draw() {
  const size = sizes[byId("size")?.value];
  const wanted = byId("part")?.value;
  const parts = edges.map((edge) => partOf(edge, size));
  const shown = edges.filter(({ rank }) => parts[rank] && (!wanted || parts[rank] === wanted));
  const ends = (some) => new Set(some.flatMap((edge) => [edge.sender, edge.source, edge.receiver]));
  const used = ends(shown);
  if (!used.has(chosen) && !shown.some((edge) => edge.name === chosen)) chosen = null;
  const view = chosen ? focus(shown) : {
    own: [],
    mapped: edges.filter((edge) => edge.receiver === "logits"),
    visible: shown,
    bold: shown.slice(0, byId("bold").value),
  };

  const [inMatrix, visible, bold, own] = [shown, view.visible, view.bold, view.own].map((some) => new Set(some));
  for (const edge of edges) {
    edge.wire.classList.toggle("absent", !visible.has(edge));
    edge.wire.classList.toggle("faint", !bold.has(edge));
    edge.wire.classList.toggle("chosen", edge.name === chosen);
    edge.cell.classList.toggle("absent", !inMatrix.has(edge));
    edge.cell.classList.toggle("chosen", own.has(edge));
    if (byId("part")) edge.wire.dataset.part = edge.cell.dataset.part = parts[edge.rank];
  }
  const lit = chosen ? ends(view.bold) : used;
  for (const node of nodes) {
    const name = node.dataset.node;
    node.classList.toggle("unused", !used.has(name));
    node.classList.toggle("aside", used.has(name) && !lit.has(name));
    node.classList.toggle("chosen", name === chosen);
    node.tabIndex = used.has(name) ? 0 : -1;
  }
  byId("wiring").classList.toggle("focused", chosen !== null);
  byId("bold-text").textContent = `${Math.min(byId("bold").value, shown.length)} of ${shown.length}`;
  if (size) {
    byId("size-text").textContent = size.text + (size.isOwn ? " (this circuit)" : "");
    byId("marker").setAttribute("transform", `translate(${size.x})`);
  }
  if (!chosen?.includes("->")) listEdges(view.own);
  if (heat) showHeat(view.mapped, size);
}

function listEdges(listed) {
  byId("chosen").replaceChildren(...listed.map(({ name, wire }) => {
    const button = Object.assign(document.createElement("button"), { textContent: wire.textContent });
    button.dataset.edge = name;
    return button;
  }));
}

function showHeat(mapped, size) {
  const elsewhere = (size && !size.isOwn) || byId("part") ? ", in the circuit of the title" : "";
  showEffect(mapped.map((edge) => edge.name), (chosen && chosen !== "logits" ? `The effect of ${chosen}` : "What reaches the logits") + elsewhere);
  const head = chosen?.match(/^a\d+\.h\d+/)?.[0];
  byId("attention").hidden = !head;
  if (head) showAttention([head], `Where ${head} looks`);
}

function choose(target) {
  const { node, edge } = target.closest(".node:not(.unused), [data-edge]")?.dataset ?? {};
  chosen = (node ?? edge) === chosen ? null : (node ?? edge ?? null);
  draw();
}

for (const id of ["wiring", "matrix", "chosen"]) {
  byId(id).addEventListener("click", (event) => choose(event.target));
}
byId("matrix").addEventListener("click", () => chosen && byId("wiring").scrollIntoView());
byId("wiring").addEventListener("keydown", (event) => {
  if (event.key !== "Enter" && event.key !== " ") return;
  event.preventDefault();
  choose(event.target);
});
document.addEventListener("keydown", (event) => event.key === "Escape" && choose(document.body));
for (const id of ["size", "bold", "part"]) byId(id)?.addEventListener("input", draw);
if (sizes.length) byId("size").value = sizes.findIndex((size) => size.isOwn);
draw();
